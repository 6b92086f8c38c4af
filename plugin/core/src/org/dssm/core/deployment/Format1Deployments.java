package org.dssm.plugin;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.dssm.model.Experiment;
import org.dssm.model.Json;
import org.opensearch.cluster.metadata.IndexMetadata;
import org.opensearch.cluster.metadata.Metadata;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.index.IndexSettings;
import org.opensearch.search.pipeline.PipelineConfiguration;

/**
 * Deployments of format 1, which serve until a command migrates them. An index whose final pipeline
 * is {@code dssm-NAME} or {@code dssm-NAME+OTHER} has the options of the search pipeline {@code
 * dssm-NAME}.
 */
record Format1Deployments(Map<String, Deployment> byPipeline) {
  private static final String PREFIX = "dssm-";

  static Format1Deployments in(
      Metadata metadata, Set<String> migrated, NamedXContentRegistry registry, Stats stats) {
    Map<String, Deployment> found = new HashMap<>();
    for (PipelineConfiguration pipeline : SearchPipeline.stored(metadata).values()) {
      String id = pipeline.getId();
      if (id.startsWith(PREFIX)
          && !id.contains("@")
          && !migrated.contains(id.substring(PREFIX.length()))) {
        try {
          new SearchPipeline(pipeline.getConfigAsMap())
              .rerankOptions()
              .ifPresent(options -> found.put(id, parse(options, registry)));
        } catch (RuntimeException e) {
          stats.warn("a deployment can't be read, so its searches keep BM25's order", e);
        }
      }
    }
    return new Format1Deployments(found);
  }

  boolean isEmpty() {
    return byPipeline.isEmpty();
  }

  Optional<Deployment> of(IndexMetadata index) {
    String ingest = index.getSettings().get(IndexSettings.FINAL_PIPELINE.getKey(), "");
    return Optional.ofNullable(byPipeline.get(ingest.split("\\+", 2)[0]));
  }

  private static Deployment parse(Json written, NamedXContentRegistry registry) {
    RerankOptions options = RerankOptions.parse(written, RerankOptions.OF_PROCESSOR, registry);
    List<Experiment.Arm> arms =
        options.experiment() == null ? List.of() : options.experiment().arms();
    List<String> serving =
        Stream.concat(Stream.of(options.model()), arms.stream().map(Experiment.Arm::model))
            .filter(Objects::nonNull)
            .toList();
    return new Deployment("", List.of(), Map.of(), serving, serving, options);
  }
}
