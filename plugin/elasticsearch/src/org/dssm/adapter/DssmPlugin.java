package org.dssm.adapter;

import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.dssm.core.node.Embedder;
import org.elasticsearch.action.bulk.TransportShardBulkAction;
import org.elasticsearch.action.support.MappedActionFilter;
import org.elasticsearch.client.internal.Client;
import org.elasticsearch.common.settings.Setting;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.core.TimeValue;
import org.elasticsearch.index.IndexModule;
import org.elasticsearch.ingest.Processor;
import org.elasticsearch.plugins.IngestPlugin;
import org.elasticsearch.plugins.SearchPlugin;
import org.elasticsearch.rest.RestHandler;
import org.elasticsearch.search.fetch.FetchSubPhase;

/** Wires the parts into Elasticsearch. */
public final class DssmPlugin extends VersionedPlugin implements IngestPlugin, SearchPlugin {
  private final Parts parts = new Parts();
  private Client client;

  @Override
  public Collection<?> createComponents(PluginServices services) {
    client = services.client();
    EngineHost host =
        new EngineHost(
            this::modelDocument,
            services.clusterService(),
            services.threadPool(),
            services.xContentRegistry());
    parts.start(host, client::execute, services.indexNameExpressionResolver());
    return List.of(parts.node);
  }

  private Map<String, Object> modelDocument(String id, Duration timeout) {
    return client
        .execute(ModelShard.TYPE, new ModelShard.Request(id))
        .actionGet(TimeValue.timeValueMillis(timeout.toMillis()))
        .source;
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
  public Collection<MappedActionFilter> getMappedActionFilters() {
    Coordinator coordinator = parts.coordinator;
    return List.of(new SearchFilter(coordinator, new InnerSearches(coordinator.threads())));
  }

  @Override
  public void onIndexModule(IndexModule index) {
    parts.addTo(index);
  }

  @Override
  public Map<String, Processor.Factory> getProcessors(Processor.Parameters parameters) {
    return Map.of(Embedder.PROCESSOR, embedding(() -> new Embedder(parts.node)));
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
    return List.of(new HideVectors(), new RoomForArm(() -> parts.node));
  }

  @Override
  List<RestHandler> restHandlers() {
    RewriteHandler.ShardWriter writer =
        (shard, items, listener) ->
            client.execute(TransportShardBulkAction.TYPE, Dialect.bulkFor(shard, items), listener);
    return List.of(new StatsAction.Handler(), new RewriteHandler(writer));
  }
}
