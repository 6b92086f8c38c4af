package org.dssm.core.search;

import java.util.List;
import org.dssm.core.deployment.Filter;
import org.dssm.core.model.Curve;
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.ScoringRule;

/**
 * What the shards of some indexes need to rerank one search. They need its model loaded only for
 * popularity, and for hits with no stored vector.
 */
public record Scoring(
    List<String> indexes,
    Vectors vectors,
    EncodedQuery query,
    ScoringRule rule,
    Curve curve,
    float neutral,
    Filter pin,
    Filter bury) {

  /** Names a model, the field that holds its documents' vectors, and the fields that it reads. */
  public record Vectors(String model, String field, List<String> sourceFields) {}

  /** For indexes whose hits keep their scores. */
  public static Scoring byBm25(List<String> indexes) {
    Vectors none = new Vectors("none", "", List.of());
    return new Scoring(
        indexes, none, EncodedQuery.NONE, ScoringRule.COSINE_ALONE, Curve.BM25, 0, null, null);
  }

  /** The one for {@code index}; if an alias has moved since the search began, the first. */
  public static Scoring of(String index, List<Scoring> scorings) {
    return scorings.stream()
        .filter(scoring -> scoring.indexes.contains(index))
        .findFirst()
        .orElse(scorings.get(0));
  }
}
