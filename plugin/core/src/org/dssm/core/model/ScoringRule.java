package org.dssm.core.model;

/**
 * Turns a BM25 score and a cosine into the reranked score. The twin of scoring/rule.py.
 *
 * @param scale 1, except in a search over indexes whose models or weights differ, where it makes
 *     their scores comparable
 */
public record ScoringRule(float weight, float scale) {
  public static final float MAX_WEIGHT = 10;

  public float factor(float cosine) {
    return scale * (float) Math.exp(weight * (1 + cosine));
  }

  /** Finite, and never below {@code bm25}. */
  public float score(float bm25, float cosine) {
    return Math.max(bm25, Math.min(bm25 * factor(cosine), Float.MAX_VALUE));
  }
}
