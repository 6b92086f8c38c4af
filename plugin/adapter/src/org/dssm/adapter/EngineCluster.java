package org.dssm.adapter;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.dssm.core.Json;
import org.dssm.core.deployment.ClusterView;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.IndexInfo;
import org.opensearch.cluster.metadata.IndexAbstraction;
import org.opensearch.cluster.metadata.IndexMetadata;
import org.opensearch.cluster.metadata.Metadata;
import org.opensearch.core.index.Index;
import org.opensearch.index.IndexSettings;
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
    List<String> aliases = new ArrayList<>(index.getAliases().keySet());
    IndexAbstraction stream =
        Dialect.project(metadata).getIndicesLookup().get(id.name()).getParentDataStream();
    if (stream != null) {
      aliases.add(stream.getName());
    }
    return new IndexInfo(
        id,
        aliases,
        IndexMetadata.INDEX_HIDDEN_SETTING.get(index.getSettings()),
        index.getSettings().get(IndexSettings.FINAL_PIPELINE.getKey(), ""),
        () -> index.mapping() == null ? Map.of() : index.mapping().sourceAsMap());
  }

  @Override
  public Set<String> searchPipelines() {
    return Dialect.searchPipelines(metadata);
  }

  @Override
  public Optional<Json> rerankOptionsOf(String searchPipeline) {
    return Dialect.rerankOptionsOf(searchPipeline, metadata);
  }
}
