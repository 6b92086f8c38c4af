package org.dssm.opensearch;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.dssm.core.node.Embedder;
import org.dssm.core.node.Host;
import org.dssm.core.node.NodeServices;
import org.dssm.core.node.VectorCache;
import org.dssm.core.search.Router;
import org.dssm.lucene.HeapLayouts;
import org.opensearch.action.ActionRequest;
import org.opensearch.action.support.ActionFilter;
import org.opensearch.cluster.metadata.IndexNameExpressionResolver;
import org.opensearch.cluster.node.DiscoveryNodes;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.settings.ClusterSettings;
import org.opensearch.common.settings.IndexScopedSettings;
import org.opensearch.common.settings.Setting;
import org.opensearch.common.settings.Settings;
import org.opensearch.common.settings.SettingsFilter;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.core.action.ActionResponse;
import org.opensearch.core.common.unit.ByteSizeValue;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.IndexModule;
import org.opensearch.plugins.ActionPlugin;
import org.opensearch.plugins.IngestPlugin;
import org.opensearch.plugins.SearchPipelinePlugin;
import org.opensearch.plugins.SearchPlugin;
import org.opensearch.rest.RestController;
import org.opensearch.rest.RestHandler;
import org.opensearch.search.fetch.FetchSubPhase;
import org.opensearch.search.pipeline.Processor;
import org.opensearch.search.pipeline.SearchRequestProcessor;
import org.opensearch.search.pipeline.SearchResponseProcessor;
import org.opensearch.threadpool.ThreadPool;

/** Wires the parts into the engine. */
public final class DssmPlugin extends VersionedPlugin
    implements ActionPlugin, IngestPlugin, SearchPlugin, SearchPipelinePlugin {
  private static final Setting<ByteSizeValue> CACHE_SIZE =
      Setting.memorySizeSetting(
          VectorCache.SIZE_SETTING,
          VectorCache.DEFAULT_SIZE,
          Setting.Property.NodeScope,
          Setting.Property.Dynamic);
  private static final Setting<TimeValue> BUDGET =
      Setting.timeSetting(
          NodeServices.BUDGET_SETTING,
          TimeValue.timeValueMillis(NodeServices.DEFAULT_BUDGET.toMillis()),
          TimeValue.ZERO,
          Setting.Property.NodeScope,
          Setting.Property.Dynamic);

  private final RewriteHandler rewriting = new RewriteHandler();
  private NodeServices node;
  private Coordinator coordinator;

  @Override
  public Settings additionalSettings() {
    String attribute = "node.attr." + NodeServices.FORMAT_ATTRIBUTE;
    return Settings.builder().put(attribute, NodeServices.FORMAT).build();
  }

  @Override
  Collection<Object> start(
      Actions actions,
      ClusterService cluster,
      ThreadPool threads,
      NamedXContentRegistry registry,
      IndexNameExpressionResolver resolver) {
    Host host = new OpenSearchHost(actions, cluster, threads, registry);
    node = new NodeServices(host, HeapLayouts.OF_THIS_JVM);
    coordinator =
        new Coordinator(
            node,
            new Router(node),
            cluster,
            resolver,
            registry,
            actions,
            threads.getThreadContext());
    cluster.addListener(
        event -> {
          if (event.metadataChanged()) {
            node.follow(new OpenSearchCluster(event.state().metadata()));
          }
        });
    follow(cluster, CACHE_SIZE, size -> node.cache().resize(size.getBytes()));
    follow(cluster, BUDGET, budget -> node.setBudgetNanos(budget.nanos()));
    return List.of(node, rewriting);
  }

  /** Applies a setting now, and whenever it changes. */
  private static <T> void follow(ClusterService cluster, Setting<T> setting, Consumer<T> apply) {
    apply.accept(setting.get(cluster.getSettings()));
    cluster.getClusterSettings().addSettingsUpdateConsumer(setting, apply);
  }

  @Override
  public List<Setting<?>> getSettings() {
    return List.of(CACHE_SIZE, BUDGET);
  }

  @Override
  public List<ActionFilter> getActionFilters() {
    return List.of(new SearchFilter(coordinator, new InnerSearches()));
  }

  @Override
  public void onIndexModule(IndexModule index) {
    StoreVectors storing = new StoreVectors(new Embedder(node));
    index.addIndexEventListener(storing);
    index.addIndexOperationListener(storing);
    index.addIndexEventListener(new WarmShards(node));
  }

  @Override
  public Map<String, org.opensearch.ingest.Processor.Factory> getProcessors(
      org.opensearch.ingest.Processor.Parameters parameters) {
    return Map.of(
        Embedder.PROCESSOR,
        (factories, tag, description, config) ->
            new EmbedProcessor(tag, description, config, new Embedder(node)));
  }

  @Override
  public Map<String, Processor.Factory<SearchRequestProcessor>> getRequestProcessors(
      SearchPipelinePlugin.Parameters parameters) {
    return Map.of(
        RerankProcessor.TYPE,
        (factories, tag, description, ignoreFailure, config, context) ->
            new RerankProcessor(tag, description, ignoreFailure, config, coordinator));
  }

  @Override
  public Map<String, Processor.Factory<SearchResponseProcessor>> getResponseProcessors(
      SearchPipelinePlugin.Parameters parameters) {
    return Map.of(
        ArmProcessor.TYPE,
        (factories, tag, description, ignoreFailure, config, context) ->
            new ArmProcessor(
                tag, description, ignoreFailure, parameters.threadContext, node.stats()));
  }

  @Override
  public List<RescorerSpec<?>> getRescorers() {
    return List.of(
        new RescorerSpec<WindowRescorer>(
            WindowRescorer.NAME, in -> new WindowRescorer(in, node), DssmPlugin::notWritable));
  }

  @Override
  public List<QuerySpec<?>> getQueries() {
    return List.of(
        new QuerySpec<OutdatedQuery>(OutdatedQuery.NAME, OutdatedQuery::new, OutdatedQuery::new),
        new QuerySpec<WindowQuery>(
            WindowQuery.NAME, in -> new WindowQuery(in, node), DssmPlugin::notWritable),
        new QuerySpec<SurveyQuery>(
            SurveyQuery.NAME, in -> new SurveyQuery(in, node), DssmPlugin::notWritable),
        new QuerySpec<AddedQuery>(
            AddedQuery.NAME, in -> new AddedQuery(in, node), DssmPlugin::notWritable));
  }

  @Override
  public List<SearchExtSpec<?>> getSearchExts() {
    return List.of(new SearchExtSpec<RerankExt>(RerankExt.NAME, RerankExt::read, RerankExt::parse));
  }

  @Override
  public List<FetchSubPhase> getFetchSubPhases(FetchPhaseConstructionContext context) {
    return List.of(new HideVectors());
  }

  @Override
  public List<ActionHandler<? extends ActionRequest, ? extends ActionResponse>> getActions() {
    return List.of(new ActionHandler<>(StatsAction.TYPE, StatsAction.class));
  }

  @Override
  public List<RestHandler> getRestHandlers(
      Settings settings,
      RestController controller,
      ClusterSettings clusterSettings,
      IndexScopedSettings indexSettings,
      SettingsFilter filter,
      IndexNameExpressionResolver resolver,
      Supplier<DiscoveryNodes> nodes) {
    return List.of(new StatsAction.Handler(), rewriting);
  }

  private static <T> T notWritable(XContentParser parser) {
    throw new IllegalArgumentException(
        "[dssm] is added by the plugin itself; set its options in [ext.dssm]");
  }
}
