package org.dssm.core.search;

import java.util.List;
import org.dssm.core.deployment.Filter;
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.Factor;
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
    Factor factor,
    float neutral,
    Filter pin,
    Filter bury) {

  /** Names a model, the field that holds its documents' vectors, and the fields that it reads. */
  public record Vectors(String model, String field, List<String> sourceFields) {}

  /** For an index with no model: every score is multiplied by {@code scale}. */
  public static Scoring constant(List<String> indexes, float scale) {
    Vectors none = new Vectors("none", "", List.of());
    Factor factor = new Factor(0, scale);
    return new Scoring(
        indexes, none, EncodedQuery.NONE, ScoringRule.COSINE_ALONE, factor, 0, null, null);
  }

  /** The one for {@code index}; if an alias has moved since the search began, the first. */
  public static Scoring of(String index, List<Scoring> scorings) {
    return scorings.stream()
        .filter(scoring -> scoring.indexes.contains(index))
        .findFirst()
        .orElse(scorings.get(0));
  }

  /** What the score of a document of which nothing is known is multiplied by. */
  public float neutralFactor() {
    return factor.of(rule.neutralMerit(neutral));
  }

  /**
   * Gives a neutral document the same factor in every index, or the largest weight would bury the
   * others' hits.
   */
  static List<Scoring> levelled(List<Scoring> scorings) {
    if (scorings.size() == 1) {
      return scorings;
    }
    float largest = scorings.stream().map(Scoring::neutralFactor).reduce(1f, Math::max);
    return scorings.stream().map(scoring -> scoring.scaledTo(largest)).toList();
  }

  private Scoring scaledTo(float neutralFactor) {
    Factor scaled = new Factor(factor.weight(), neutralFactor / neutralFactor());
    return new Scoring(indexes, vectors, query, rule, scaled, neutral, pin, bury);
  }
}
