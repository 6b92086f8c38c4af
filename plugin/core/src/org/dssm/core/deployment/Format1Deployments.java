package org.dssm.core.deployment;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.dssm.core.Json;
import org.dssm.core.Stats;
import org.dssm.core.experiment.Experiment;

/**
 * Deployments of format 1, which serve until a command migrates them. An index whose final pipeline
 * is {@code dssm-NAME} or {@code dssm-NAME+OTHER} has the options of the search pipeline {@code
 * dssm-NAME}.
 */
record Format1Deployments(Map<String, Deployment> byPipeline) {
  private static final String PREFIX = "dssm-";

  static Format1Deployments in(
      ClusterView cluster, Set<String> migrated, Filter.Parser filters, Stats stats) {
    Map<String, Deployment> found = new HashMap<>();
    for (String id : cluster.searchPipelines()) {
      if (id.startsWith(PREFIX)
          && !id.contains("@")
          && !migrated.contains(id.substring(PREFIX.length()))) {
        try {
          cluster.rerankOptionsOf(id).ifPresent(options -> found.put(id, parse(options, filters)));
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

  Optional<Deployment> of(IndexInfo index) {
    return Optional.ofNullable(byPipeline.get(index.finalPipeline().split("\\+", 2)[0]));
  }

  private static Deployment parse(Json written, Filter.Parser filters) {
    RerankOptions options = RerankOptions.ofOperator(written, filters);
    List<Experiment.Arm> arms =
        options.experiment() == null ? List.of() : options.experiment().arms();
    List<String> serving =
        Stream.concat(Stream.of(options.model()), arms.stream().map(Experiment.Arm::model))
            .filter(Objects::nonNull)
            .toList();
    return new Deployment("", List.of(), Map.of(), serving, Map.of(), serving, options);
  }
}
