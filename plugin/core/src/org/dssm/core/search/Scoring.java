package org.dssm.core.search;

import java.util.List;
import org.dssm.core.deployment.Filter;
import org.dssm.core.model.Curve;
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.ScoringRule;

/**
 * What the shards of some indexes need to rerank one search. They need its clicks loaded only for
 * popularity, and its model only for hits with no stored vector.
 */
public record Scoring(
    List<String> indexes,
    Vectors vectors,
    EncodedQuery query,
    ScoringRule rule,
    Curve curve,
    ClickSource clicks,
    Filter pin,
    Filter bury) {

  /** Names a model, the field that holds its documents' vectors, and the fields that it reads. */
  public record Vectors(String model, String field, List<String> sourceFields) {}

  /**
   * Names the clicks that the query has read. Any part may be null.
   *
   * @param table the id of a table's version. With none, they are the model's own
   */
  public record ClickSource(String table, String idField, String context) {}

  /** For indexes whose hits keep their scores. */
  public static Scoring byBm25(List<String> indexes) {
    Vectors none = new Vectors("none", "", List.of());
    ClickSource noClicks = new ClickSource(null, null, null);
    return new Scoring(
        indexes, none, EncodedQuery.NONE, ScoringRule.NONE, Curve.BM25, noClicks, null, null);
  }

  /** The one for {@code index}; if an alias has moved since the search began, the first. */
  public static Scoring of(String index, List<Scoring> scorings) {
    return scorings.stream()
        .filter(scoring -> scoring.indexes.contains(index))
        .findFirst()
        .orElse(scorings.get(0));
  }
}
