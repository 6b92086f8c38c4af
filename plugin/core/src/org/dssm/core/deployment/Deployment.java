package org.dssm.plugin;

import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.dssm.model.Json;
import org.opensearch.cluster.metadata.IndexMetadata;
import org.opensearch.common.regex.Regex;
import org.opensearch.core.xcontent.NamedXContentRegistry;

/**
 * What backends/plugin.py tells the nodes about one deployment.
 *
 * @param mark stands in the mapping of each field in which this deployment stores vectors
 * @param expressions the aliases and patterns that were deployed to
 * @param uuids of the indexes that were deployed to by their own names
 * @param warm the models whose vectors are encoded ahead of searches
 */
record Deployment(
    String mark,
    List<String> expressions,
    Map<String, String> uuids,
    List<String> models,
    List<String> warm,
    RerankOptions options) {

  static Deployment parse(Json published, NamedXContentRegistry registry) {
    Map<String, String> uuids = new HashMap<>();
    Json named = published.get("uuids");
    named.keys().forEach(index -> uuids.put(index, named.get(index).string()));
    return new Deployment(
        published.get("mark").string(),
        published.get("expressions").strings(),
        uuids,
        published.get("models").strings(),
        published.get("warm").strings(),
        RerankOptions.parse(published.get("options"), RerankOptions.OF_PROCESSOR, registry));
  }

  /**
   * Whether this is the index that was deployed to, or its successor: one that has taken its name,
   * and was built with the deployment's component template.
   */
  boolean names(IndexMetadata index, Collection<String> aliases) {
    if (uuids.containsValue(index.getIndexUUID())) {
      return true;
    }
    boolean tookName =
        uuids.containsKey(index.getIndex().getName())
            || aliases.stream().anyMatch(uuids::containsKey);
    return tookName && VectorField.isMarked(index.mapping(), mark);
  }

  /** Whether one of the aliases or patterns stands for this index now. */
  boolean covers(IndexMetadata index, Collection<String> aliases) {
    return expressions.stream().anyMatch(expression -> covers(expression, index, aliases));
  }

  private static boolean covers(
      String expression, IndexMetadata index, Collection<String> aliases) {
    boolean hidden = IndexMetadata.INDEX_HIDDEN_SETTING.get(index.getSettings());
    boolean covered = false;
    for (String part : expression.split(",")) {
      boolean excludes = part.startsWith("-");
      String pattern = excludes ? part.substring(1) : part;
      boolean byName = !hidden && Regex.simpleMatch(pattern, index.getIndex().getName());
      if (byName || aliases.stream().anyMatch(alias -> Regex.simpleMatch(pattern, alias))) {
        covered = !excludes;
      }
    }
    return covered;
  }
}
