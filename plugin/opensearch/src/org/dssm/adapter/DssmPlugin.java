package org.dssm.adapter;

import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.dssm.core.node.Embedder;
import org.dssm.core.node.ModelIndex;
import org.opensearch.action.ActionRequest;
import org.opensearch.action.get.GetAction;
import org.opensearch.action.get.GetRequest;
import org.opensearch.action.get.GetResponse;
import org.opensearch.action.support.ActionFilter;
import org.opensearch.action.support.PlainActionFuture;
import org.opensearch.cluster.metadata.IndexNameExpressionResolver;
import org.opensearch.cluster.node.DiscoveryNodes;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.settings.ClusterSettings;
import org.opensearch.common.settings.IndexScopedSettings;
import org.opensearch.common.settings.Setting;
import org.opensearch.common.settings.Settings;
import org.opensearch.common.settings.SettingsFilter;
import org.opensearch.core.action.ActionResponse;
import org.opensearch.core.xcontent.NamedXContentRegistry;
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

/** Wires the parts into OpenSearch. */
public final class DssmPlugin extends VersionedPlugin
    implements ActionPlugin, IngestPlugin, SearchPlugin, SearchPipelinePlugin {
  private final Parts parts = new Parts();
  private final ShardWrites shardWrites = new ShardWrites();

  @Override
  Collection<Object> start(
      Actions actions,
      ClusterService cluster,
      ThreadPool threads,
      NamedXContentRegistry registry,
      IndexNameExpressionResolver resolver) {
    EngineHost host =
        new EngineHost(
            (id, timeout) -> modelDocument(actions, id, timeout), cluster, threads, registry);
    parts.start(host, actions, resolver);
    return List.of(parts.node, shardWrites);
  }

  private static Map<String, Object> modelDocument(Actions actions, String id, Duration timeout) {
    PlainActionFuture<GetResponse> answer = PlainActionFuture.newFuture();
    actions.execute(GetAction.INSTANCE, new GetRequest(ModelIndex.INDEX, id), answer);
    GetResponse response = answer.actionGet(timeout.toMillis());
    return response.isExists() ? response.getSourceAsMap() : null;
  }

  @Override
  public Settings additionalSettings() {
    return Parts.FORMAT;
  }

  @Override
  public List<Setting<?>> getSettings() {
    return Parts.SETTINGS;
  }

  @Override
  public List<ActionFilter> getActionFilters() {
    Coordinator coordinator = parts.coordinator;
    return List.of(new SearchFilter(coordinator, new InnerSearches(coordinator.threads())));
  }

  @Override
  public void onIndexModule(IndexModule index) {
    parts.addTo(index);
  }

  @Override
  public Map<String, org.opensearch.ingest.Processor.Factory> getProcessors(
      org.opensearch.ingest.Processor.Parameters parameters) {
    return Map.of(
        Embedder.PROCESSOR,
        (factories, tag, description, config) ->
            new EmbedProcessor(tag, description, config, new Embedder(parts.node)));
  }

  @Override
  public Map<String, Processor.Factory<SearchRequestProcessor>> getRequestProcessors(
      SearchPipelinePlugin.Parameters parameters) {
    return Map.of(
        RerankProcessor.TYPE,
        (factories, tag, description, ignoreFailure, config, context) ->
            new RerankProcessor(tag, description, ignoreFailure, config, parts.coordinator));
  }

  @Override
  public Map<String, Processor.Factory<SearchResponseProcessor>> getResponseProcessors(
      SearchPipelinePlugin.Parameters parameters) {
    return Map.of(
        ArmProcessor.TYPE,
        (factories, tag, description, ignoreFailure, config, context) ->
            new ArmProcessor(
                tag, description, ignoreFailure, parameters.threadContext, parts.node.stats()));
  }

  @Override
  public List<RescorerSpec<?>> getRescorers() {
    return parts.rescorers();
  }

  @Override
  public List<QuerySpec<?>> getQueries() {
    return parts.queries();
  }

  @Override
  public List<SearchExtSpec<?>> getSearchExts() {
    return parts.searchExts();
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
    return List.of(new StatsAction.Handler(), new RewriteHandler(shardWrites));
  }
}
