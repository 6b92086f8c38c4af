package org.dssm.core.search;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.dssm.core.deployment.Filter;
import org.dssm.core.model.ScoringRule;

/**
 * All that the shards of some indexes need to rerank one search. Only hits with no stored vector
 * need its model loaded there.
 */
public record Scoring(
    List<String> indexes,
    String model,
    String field,
    List<String> sourceFields,
    float[] query,
    ScoringRule rule,
    float neutral,
    Filter pin,
    Filter bury) {

  /** For an index with no model: every score is multiplied by {@code scale}. */
  public static Scoring constant(List<String> indexes, float scale) {
    return new Scoring(
        indexes, "none", "", List.of(), new float[0], new ScoringRule(0, scale), 0, null, null);
  }

  /** The one for {@code index}; if an alias has moved since the search began, the first. */
  public static Scoring of(String index, List<Scoring> scorings) {
    return scorings.stream()
        .filter(scoring -> scoring.indexes.contains(index))
        .findFirst()
        .orElse(scorings.get(0));
  }

  /** What the score of a document with the neutral cosine is multiplied by. */
  public float neutralFactor() {
    return rule.factor(neutral);
  }

  /**
   * Gives a neutral document the same factor in every index, or the largest weight would bury the
   * others' hits.
   */
  static List<Scoring> levelled(List<Scoring> scorings) {
    float largest = scorings.stream().map(Scoring::neutralFactor).reduce(1f, Math::max);
    return scorings.stream().map(scoring -> scoring.scaledTo(largest)).toList();
  }

  private Scoring scaledTo(float neutralFactor) {
    return new Scoring(
        indexes,
        model,
        field,
        sourceFields,
        query,
        new ScoringRule(rule.weight(), neutralFactor / neutralFactor()),
        neutral,
        pin,
        bury);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Scoring that
        && parts().equals(that.parts())
        && Arrays.equals(query, that.query);
  }

  @Override
  public int hashCode() {
    return Objects.hash(parts(), Arrays.hashCode(query));
  }

  private List<Object> parts() {
    return Arrays.asList(indexes, model, field, rule, neutral, pin, bury);
  }
}
