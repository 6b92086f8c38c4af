package org.dssm.core.deployment;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.dssm.core.Json;

/**
 * What backends/plugin/backend.py tells the nodes about one deployment.
 *
 * @param mark stands in the mapping of each field in which this deployment stores vectors
 * @param expressions the aliases and patterns that were deployed to
 * @param uuids of the indexes that were deployed to by their own names
 * @param isFiltered whether it serves only the searches through its one filtered alias
 * @param tables the versions of its click table that the nodes hold
 * @param idsByName the id of the model that each name, such as v1, stands for
 * @param warm the models whose vectors are encoded ahead of searches
 */
public record Deployment(
    String mark,
    List<String> expressions,
    Map<String, String> uuids,
    boolean isFiltered,
    List<String> models,
    List<TableVersion> tables,
    Map<String, String> idsByName,
    List<String> warm,
    RerankOptions options) {

  static Deployment parse(Json published, Json record, Filter.Parser filters) {
    Map<String, String> idsByName = new HashMap<>();
    for (Json model : record.get("models").items()) {
      idsByName.put(model.get("name").string(), model.get("id").string());
    }
    Map<String, String> uuids = new HashMap<>();
    Json named = published.get("uuids");
    named.keys().forEach(index -> uuids.put(index, named.get(index).string()));
    // A deployment of format 2 has neither of these.
    Json filtered = published.get("is_filtered");
    Json tables = published.get("tables");
    return new Deployment(
        published.get("mark").string(),
        published.get("expressions").strings(),
        uuids,
        !filtered.isNull() && filtered.bool(),
        published.get("models").strings(),
        tables.isNull() ? List.of() : tables.items().stream().map(TableVersion::parse).toList(),
        idsByName,
        published.get("warm").strings(),
        RerankOptions.ofOperator(published.get("options"), filters));
  }

  /**
   * A search's own options, with the gaps filled from these. It may name a model, or give its id.
   */
  public RerankOptions optionsFor(RerankOptions asked, Filter ofAlias) {
    String id = asked.model() == null ? null : idsByName.getOrDefault(asked.model(), asked.model());
    return asked.resolved(id, ofAlias).over(options);
  }

  /**
   * Whether this is the index that was deployed to, or its successor: one that has taken its name,
   * and was built with the deployment's component template.
   */
  boolean names(IndexInfo index) {
    if (uuids.containsValue(index.id().uuid())) {
      return true;
    }
    boolean tookName =
        uuids.containsKey(index.id().name())
            || index.aliases().stream().anyMatch(uuids::containsKey);
    return tookName && VectorMapping.isMarked(index.mapping().get(), mark);
  }

  /** Whether one of the aliases or patterns stands for this index now. */
  boolean covers(IndexInfo index) {
    return expressions.stream().anyMatch(expression -> covers(expression, index));
  }

  private static boolean covers(String expression, IndexInfo index) {
    boolean covered = false;
    for (String part : expression.split(",")) {
      boolean excludes = part.startsWith("-");
      if (index.isReachedBy(excludes ? part.substring(1) : part)) {
        covered = !excludes;
      }
    }
    return covered;
  }
}
