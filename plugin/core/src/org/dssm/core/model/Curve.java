package org.dssm.core.model;

/**
 * Gives the text scores of one search: scale * (bm25 * exp(weight * merit)) ^ (1 / gamma). The twin
 * of scoring/spread.py.
 */
public record Curve(float weight, double gamma, double scale) {
  public static final float MAX_WEIGHT = 10;

  /** Leaves every score as BM25 gave it. */
  public static final Curve BM25 = new Curve(0, 1, 1);

  /** An engine's own pins score above this, and stay as they are. */
  private static final float PINNED = 1e30f;

  public float score(float bm25, float merit) {
    if (weight == 0 || bm25 <= 0 || bm25 >= PINNED) {
      return bm25;
    }
    return (float) (scale * Math.exp((Math.log(bm25) + (double) weight * merit) / gamma));
  }

  /** About what BM25 gave a hit with no merit that has this score. */
  public float bm25Of(float score) {
    return weight == 0 ? score : (float) Math.pow(score / scale, gamma);
  }
}
