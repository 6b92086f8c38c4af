package org.dssm.plugin;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.dssm.model.Json;
import org.opensearch.cluster.ClusterState;
import org.opensearch.cluster.metadata.IndexMetadata;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.index.IndexSettings;
import org.opensearch.search.pipeline.PipelineConfiguration;
import org.opensearch.search.pipeline.SearchPipelineMetadata;

/**
 * Finds an index's options in the cluster state. An index whose final pipeline is {@code dssm-NAME}
 * or {@code dssm-NAME+THEIRS} takes those of the search pipeline {@code dssm-NAME}. So a rebuilt
 * index joins by its settings alone, and one write switches every index at once.
 */
final class Deployments {
  private static final String PREFIX = "dssm-";

  private record Parsed(SearchPipelineMetadata from, Map<String, RerankOptions> options) {}

  private final NamedXContentRegistry registry;
  private volatile Parsed parsed = new Parsed(null, Map.of());

  Deployments(NamedXContentRegistry registry) {
    this.registry = registry;
  }

  RerankOptions of(IndexMetadata index, ClusterState state) {
    String ingest = index.getSettings().get(IndexSettings.FINAL_PIPELINE.getKey(), "");
    SearchPipelineMetadata pipelines = state.metadata().custom(SearchPipelineMetadata.TYPE);
    if (pipelines == null || !ingest.startsWith(PREFIX)) {
      return RerankOptions.NONE;
    }
    Parsed current = parsed;
    if (current.from != pipelines) {
      current = new Parsed(pipelines, new ConcurrentHashMap<>());
      parsed = current;
    }
    return current.options.computeIfAbsent(
        ingest, name -> parse(pipelines.getPipelines().get(name.split("\\+")[0])));
  }

  private RerankOptions parse(PipelineConfiguration pipeline) {
    if (pipeline == null) {
      return RerankOptions.NONE;
    }
    Json processor =
        new Json(pipeline.getId(), pipeline.getConfigAsMap())
            .get("request_processors")
            .items()
            .get(0);
    return RerankOptions.parse(
        processor.get(RerankProcessor.TYPE), RerankOptions.OF_PROCESSOR, registry);
  }
}
