package org.dssm.adapter;

import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.dssm.core.deployment.ClusterView;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.IndexInfo;
import org.opensearch.cluster.metadata.AliasMetadata;
import org.opensearch.cluster.metadata.IndexAbstraction;
import org.opensearch.cluster.metadata.IndexMetadata;
import org.opensearch.cluster.metadata.Metadata;
import org.opensearch.core.index.Index;
import org.opensearch.ingest.IngestMetadata;

/** One state of the cluster's metadata, which equals only itself. */
record EngineCluster(Metadata metadata) implements ClusterView {
  static IndexId idOf(Index index) {
    return new IndexId(index.getName(), index.getUUID());
  }

  @Override
  public Set<String> componentTemplates() {
    return Dialect.project(metadata).componentTemplates().keySet();
  }

  @Override
  public Map<String, Object> metaOf(String componentTemplate) {
    return Dialect.project(metadata).componentTemplates().get(componentTemplate).metadata();
  }

  @Override
  public List<Map<String, Object>> ingestPipelines() {
    IngestMetadata ingest = Dialect.project(metadata).custom(IngestMetadata.TYPE);
    if (ingest == null) {
      return List.of();
    }
    return ingest.getPipelines().values().stream().map(Dialect::definitionOf).toList();
  }

  @Override
  public IndexInfo index(IndexId id) {
    IndexMetadata index = Dialect.project(metadata).index(new Index(id.name(), id.uuid()));
    if (index == null) {
      return null;
    }
    Set<String> aliases = new HashSet<>(index.getAliases().keySet());
    IndexAbstraction stream =
        Dialect.project(metadata).getIndicesLookup().get(id.name()).getParentDataStream();
    if (stream != null) {
      aliases.add(stream.getName());
    }
    return new IndexInfo(
        id,
        aliases,
        alias -> filterOf(index.getAliases().get(alias)),
        IndexMetadata.INDEX_HIDDEN_SETTING.get(index.getSettings()),
        () -> index.mapping() == null ? Map.of() : index.mapping().sourceAsMap());
  }

  private static String filterOf(AliasMetadata alias) {
    return alias == null || alias.filter() == null ? null : alias.filter().string();
  }
}
