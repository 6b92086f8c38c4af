package org.dssm.core.model;

/**
 * Turns a document's merit into what its BM25 score is multiplied by.
 *
 * @param scale 1, except in a search over indexes whose models or weights differ, where it makes
 *     their scores comparable
 */
public record Factor(float weight, float scale) {
  public static final float MAX_WEIGHT = 10;

  /**
   * What an override gives a first document, at least. There is room left for a team's rescorer.
   */
  public static final float FIRST_SCORE = 1e31f;

  private static final float MOST_FIRST_SCORE = 21 * FIRST_SCORE;

  public float of(float merit) {
    return scale * (float) Math.exp(weight * merit);
  }

  /** Finite, and never below {@code bm25}. An override's score stays as it is. */
  public float score(float bm25, float merit) {
    if (bm25 >= FIRST_SCORE && bm25 < MOST_FIRST_SCORE) {
      return bm25;
    }
    return Math.max(bm25, Math.min(bm25 * of(merit), Float.MAX_VALUE));
  }
}
