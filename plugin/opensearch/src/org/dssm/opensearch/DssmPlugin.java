package org.dssm.plugin;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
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
import org.opensearch.core.action.ActionResponse;
import org.opensearch.core.common.io.stream.NamedWriteableRegistry;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.env.Environment;
import org.opensearch.env.NodeEnvironment;
import org.opensearch.index.IndexModule;
import org.opensearch.plugins.ActionPlugin;
import org.opensearch.plugins.IngestPlugin;
import org.opensearch.plugins.Plugin;
import org.opensearch.plugins.SearchPipelinePlugin;
import org.opensearch.plugins.SearchPlugin;
import org.opensearch.repositories.RepositoriesService;
import org.opensearch.rest.RestController;
import org.opensearch.rest.RestHandler;
import org.opensearch.script.ScriptService;
import org.opensearch.search.fetch.FetchSubPhase;
import org.opensearch.search.pipeline.Processor;
import org.opensearch.search.pipeline.SearchRequestProcessor;
import org.opensearch.search.pipeline.SearchResponseProcessor;
import org.opensearch.threadpool.ThreadPool;
import org.opensearch.transport.client.Client;
import org.opensearch.watcher.ResourceWatcherService;

/** Wires the parts into the engine. */
public final class DssmPlugin extends Plugin
    implements ActionPlugin, IngestPlugin, SearchPlugin, SearchPipelinePlugin {
  /** Rises with any change to what nodes send each other, or read from the cluster. */
  static final String FORMAT = "2";

  static final String FORMAT_ATTRIBUTE = "dssm_format";

  private final RewriteHandler rewriting = new RewriteHandler();
  private NodeServices node;
  private Router router;

  @Override
  public Settings additionalSettings() {
    return Settings.builder().put("node.attr." + FORMAT_ATTRIBUTE, FORMAT).build();
  }

  @Override
  public Collection<Object> createComponents(
      Client client,
      ClusterService cluster,
      ThreadPool threads,
      ResourceWatcherService watcher,
      ScriptService scripts,
      NamedXContentRegistry registry,
      Environment environment,
      NodeEnvironment nodeEnvironment,
      NamedWriteableRegistry writeables,
      IndexNameExpressionResolver resolver,
      Supplier<RepositoriesService> repositories) {
    node = new NodeServices(client, cluster, threads, registry);
    router = new Router(node, resolver, new Reranker(registry, node), new Interleaving(client));
    return List.of(node, rewriting);
  }

  @Override
  public List<Setting<?>> getSettings() {
    return List.of(VectorCache.SIZE, HitVectors.BUDGET);
  }

  @Override
  public List<ActionFilter> getActionFilters() {
    return List.of(new SearchFilter(node.cluster(), node.deployments(), router));
  }

  @Override
  public void onIndexModule(IndexModule index) {
    StoreVectors storing =
        new StoreVectors(node.cluster(), node.deployments(), node.models(), node.stats());
    index.addIndexEventListener(storing);
    index.addIndexOperationListener(storing);
    index.addIndexEventListener(node.warmer());
  }

  @Override
  public Map<String, org.opensearch.ingest.Processor.Factory> getProcessors(
      org.opensearch.ingest.Processor.Parameters parameters) {
    return Map.of(
        EmbedProcessor.TYPE,
        (factories, tag, description, config) ->
            new EmbedProcessor(tag, description, config, node.models(), node.stats()));
  }

  @Override
  public Map<String, Processor.Factory<SearchRequestProcessor>> getRequestProcessors(
      SearchPipelinePlugin.Parameters parameters) {
    return Map.of(
        RerankProcessor.TYPE,
        (factories, tag, description, ignoreFailure, config, context) ->
            new RerankProcessor(tag, description, ignoreFailure, config, router));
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
  public List<ScoreFunctionSpec<?>> getScoreFunctions() {
    return List.of(
        new ScoreFunctionSpec<EveryMatchFunction>(
            EveryMatchFunction.NAME,
            in -> new EveryMatchFunction(in, node),
            DssmPlugin::notWritable));
  }

  @Override
  public List<QuerySpec<?>> getQueries() {
    return List.of(
        new QuerySpec<OutdatedQuery>(OutdatedQuery.NAME, OutdatedQuery::new, OutdatedQuery::new));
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
