package org.dssm.core.model;

import java.util.List;
import org.dssm.core.Json;

/**
 * Gives each signal its coefficient. A document's merit is the sum of those products. The twin of
 * scoring/rule.py.
 *
 * @param neutralCoverage that of a document with no vector
 */
public record ScoringRule(
    float cosine,
    float coverage,
    float clicks,
    float popularity,
    float exact,
    List<NumericField> numeric,
    float neutralCoverage) {
  /** The rule of a bundle of format 1 or 2. */
  public static final ScoringRule COSINE_ALONE = new ScoringRule(1, 0, 0, 0, 0, List.of(), 0);

  private static final int VERSION = 1;
  private static final float MAX_MERIT = 6;

  /** Reads a manifest's rule, which earlier formats lack. */
  public static ScoringRule parse(Json rule) {
    if (rule.isNull()) {
      return COSINE_ALONE;
    }
    rule.get("version").integer(1, VERSION);
    return new ScoringRule(
        coefficient(rule.get("cosine")),
        coefficient(rule.get("coverage")),
        coefficient(rule.get("clicks")),
        coefficient(rule.get("popularity")),
        rule.get("exact").isNull() ? 0 : coefficient(rule.get("exact")),
        rule.get("numeric").items().stream().map(NumericField::parse).toList(),
        rule.get("neutral_coverage").number(0, 1));
  }

  static float coefficient(Json written) {
    return written.number(0, MAX_MERIT);
  }

  /** {@code numbers} has the document's value in each numeric field, or NaN. */
  public float merit(Signals signals, double[] numbers) {
    float merit =
        cosine * (1 + signals.cosine())
            + coverage * signals.coverage()
            + clicks * signals.clicks()
            + popularity * signals.popularity()
            + exact * signals.exact();
    for (int i = 0; i < numbers.length; i++) {
      merit += numeric.get(i).coefficient() * numeric.get(i).signal(numbers[i]);
    }
    return merit;
  }

  /** The merit of a document that is best in every signal, which a pinned one gets. */
  public float largestMerit() {
    float merit = 2 * cosine + coverage + Math.max(clicks, exact) + popularity;
    for (NumericField field : numeric) {
      merit += field.coefficient();
    }
    return merit;
  }

  /** The signals of a document with no vector. */
  public Signals neutralSignals(float neutralCosine) {
    return new Signals(neutralCosine, neutralCoverage, 0, 0, 0);
  }
}
