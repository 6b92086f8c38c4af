package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import java.util.function.Consumer;
import org.dssm.core.node.Embedder;
import org.dssm.core.node.NodeServices;
import org.dssm.core.node.VectorCache;
import org.dssm.core.search.Router;
import org.dssm.lucene.HeapLayouts;
import org.opensearch.cluster.metadata.IndexNameExpressionResolver;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.settings.Setting;
import org.opensearch.common.settings.Settings;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.core.common.unit.ByteSizeValue;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.IndexModule;
import org.opensearch.plugins.SearchPlugin.QuerySpec;
import org.opensearch.plugins.SearchPlugin.RescorerSpec;
import org.opensearch.plugins.SearchPlugin.SearchExtSpec;

/** What the plugin adds to either engine. The engine asks for some of it before the node starts. */
final class Parts {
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

  static final List<Setting<?>> SETTINGS = List.of(CACHE_SIZE, BUDGET);
  static final Settings FORMAT =
      Settings.builder()
          .put("node.attr." + NodeServices.FORMAT_ATTRIBUTE, NodeServices.FORMAT)
          .build();

  NodeServices node;
  Coordinator coordinator;

  void start(EngineHost host, Actions actions, IndexNameExpressionResolver resolver) {
    ClusterService cluster = host.service();
    node = new NodeServices(host, HeapLayouts.OF_THIS_JVM);
    coordinator =
        new Coordinator(
            node,
            new Router(node),
            cluster,
            resolver,
            host.registry(),
            actions,
            host.threads().getThreadContext());
    cluster.addListener(
        event -> {
          if (event.metadataChanged()) {
            node.follow(new EngineCluster(event.state().metadata()));
          }
        });
    follow(cluster, CACHE_SIZE, size -> node.resizeCaches(size.getBytes()));
    follow(cluster, BUDGET, budget -> node.setBudgetNanos(budget.nanos()));
  }

  void addTo(IndexModule index) {
    StoreVectors storing = new StoreVectors(new Embedder(node));
    index.addIndexEventListener(storing);
    index.addIndexOperationListener(storing);
    index.addIndexEventListener(new WarmShards(node));
    index.addSearchOperationListener(new ShardSearches());
  }

  List<RescorerSpec<?>> rescorers() {
    return List.of(
        new RescorerSpec<WindowRescorer>(
            WindowRescorer.NAME, in -> new WindowRescorer(in, node), Parts::notWritable));
  }

  List<QuerySpec<?>> queries() {
    return List.of(
        new QuerySpec<OutdatedQuery>(OutdatedQuery.NAME, OutdatedQuery::new, OutdatedQuery::new),
        new QuerySpec<WindowQuery>(
            WindowQuery.NAME, in -> new WindowQuery(in, node), Parts::notWritable),
        new QuerySpec<TextClause>(TextClause.NAME, TextClause::new, Parts::notWritable),
        new QuerySpec<ExpandedQuery>(ExpandedQuery.NAME, ExpandedQuery::new, Parts::notWritable),
        new QuerySpec<AddedQuery>(
            AddedQuery.NAME, in -> new AddedQuery(in, node), Parts::notWritable));
  }

  List<SearchExtSpec<?>> searchExts() {
    return List.of(new SearchExtSpec<RerankExt>(RerankExt.NAME, RerankExt::read, RerankExt::parse));
  }

  /** Applies a setting now, and whenever it changes. */
  private static <T> void follow(ClusterService cluster, Setting<T> setting, Consumer<T> apply) {
    apply.accept(setting.get(cluster.getSettings()));
    cluster.getClusterSettings().addSettingsUpdateConsumer(setting, apply);
  }

  private static <T> T notWritable(XContentParser parser) throws IOException {
    throw new IllegalArgumentException(
        "[dssm] is added by the plugin itself; set its options in [ext.dssm]");
  }
}
