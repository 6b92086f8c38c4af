package org.dssm.core.model;

import org.dssm.core.Json;

/**
 * Makes a signal of one of the documents' own numbers.
 *
 * @param worst the signed logarithm at which the signal is 0
 * @param best the one at which it is 1
 * @param neutral the signal of a document that has no value
 */
public record NumericField(
    String name, float coefficient, double worst, double best, float neutral) {

  static NumericField parse(Json field) {
    double worst = field.get("worst").finite();
    double best = field.get("best").finite();
    field.require(worst != best, "a field whose worst and best differ");
    return new NumericField(
        field.get("name").string(),
        ScoringRule.coefficient(field.get("coefficient")),
        worst,
        best,
        field.get("neutral").number(0, 1));
  }

  /** Places a value between 0 and 1. NaN stands for none. */
  public float signal(double value) {
    if (Double.isNaN(value)) {
      return neutral;
    }
    double signedLog = Math.signum(value) * Math.log1p(Math.abs(value));
    return (float) Math.max(0, Math.min(1, (signedLog - worst) / (best - worst)));
  }
}
