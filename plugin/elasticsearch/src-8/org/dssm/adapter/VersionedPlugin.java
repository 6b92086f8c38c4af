package org.dssm.adapter;

import java.util.Collection;
import java.util.List;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.dssm.core.node.Embedder;
import org.elasticsearch.cluster.metadata.IndexNameExpressionResolver;
import org.elasticsearch.cluster.node.DiscoveryNodes;
import org.elasticsearch.common.io.stream.NamedWriteableRegistry;
import org.elasticsearch.common.settings.ClusterSettings;
import org.elasticsearch.common.settings.IndexScopedSettings;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.common.settings.SettingsFilter;
import org.elasticsearch.features.NodeFeature;
import org.elasticsearch.ingest.Processor;
import org.elasticsearch.plugins.ActionPlugin;
import org.elasticsearch.plugins.Plugin;
import org.elasticsearch.rest.RestController;
import org.elasticsearch.rest.RestHandler;

/** The extension points whose signatures are those of Elasticsearch 8. */
public abstract class VersionedPlugin extends Plugin implements ActionPlugin {
  VersionedPlugin() {}

  abstract List<RestHandler> restHandlers();

  static Processor.Factory embedding(Supplier<Embedder> embedder) {
    return (factories, tag, description, config) ->
        new EmbedProcessor(tag, description, config, embedder.get());
  }

  @Override
  public final List<ActionHandler<?, ?>> getActions() {
    return List.of(
        new ActionHandler<>(StatsAction.TYPE, StatsAction.class),
        new ActionHandler<>(ModelShard.TYPE, ModelShard.class));
  }

  @Override
  public final Collection<RestHandler> getRestHandlers(
      Settings settings,
      NamedWriteableRegistry writeables,
      RestController controller,
      ClusterSettings clusterSettings,
      IndexScopedSettings indexSettings,
      SettingsFilter filter,
      IndexNameExpressionResolver resolver,
      Supplier<DiscoveryNodes> nodes,
      Predicate<NodeFeature> clusterSupports) {
    return restHandlers();
  }
}
