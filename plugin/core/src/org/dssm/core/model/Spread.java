package org.dssm.core.model;

import org.dssm.core.Json;

/**
 * What is typical of a model's best hits, apart from a query's own clicks. The twin of
 * scoring/spread.py, which describes each part.
 */
public record Spread(double slope, double bestMerit, double bestScore) {
  private static final double CLICKS_LEAD = 0.56;
  private static final double USUAL_SLOPE = 0.65;
  private static final double USUAL_BEST_SCORE = 10;
  private static final double USUAL_BEST_NUMBER = 0.5;

  /** A manifest's spread or, if its training measured none, one from its coefficients. */
  public static Spread of(Json manifest) {
    Json measured = manifest.get("spread");
    if (measured.isNull()) {
      return estimated(
          ScoringRule.parse(manifest.get("rule"), 0), Expansion.parse(manifest.get("expansion")));
    }
    return new Spread(
        measured.get("slope").number(0, Float.MAX_VALUE),
        measured.get("best_merit").number(0, Float.MAX_VALUE),
        measured.get("best_score").number(Float.MIN_NORMAL, Float.MAX_VALUE));
  }

  private static Spread estimated(ScoringRule rule, Expansion expansion) {
    double coefficients = rule.numeric().stream().mapToDouble(NumericField::coefficient).sum();
    double bestMerit = USUAL_BEST_NUMBER * coefficients;
    for (ScoringRule.Term term : rule.terms()) {
      if (term.signal().usualBest != null) {
        coefficients += term.coefficient();
        bestMerit += term.coefficient() * term.signal().usualBest;
      }
    }
    return new Spread(
        USUAL_SLOPE * coefficients,
        bestMerit,
        expansion.equals(Expansion.DEFAULT) ? USUAL_BEST_SCORE : expansion.score());
  }

  /** {@code clickMerit} is what clicks add to the merit of the query's most clicked document. */
  public Curve curve(float weight, double clickMerit, int words) {
    double gamma = Math.hypot(1, weight * slope) + weight * clickMerit / CLICKS_LEAD;
    double best = bestScore * Math.sqrt(words);
    double bestLift = weight * (bestMerit + clickMerit);
    return new Curve(weight, gamma, Math.pow(best, 1 - 1 / gamma) * Math.exp(-bestLift / gamma));
  }
}
