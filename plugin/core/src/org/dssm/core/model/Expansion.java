package org.dssm.core.model;

import org.dssm.core.Json;

/**
 * What training found out about adding documents. The twin of scoring/expansion.py.
 *
 * @param minCosine a document that is at least this near to a query is its neighbour
 * @param familiarCosine the same for a query whose words show that it is no nonsense
 * @param score what a query of one word gives an added document, in place of BM25's score
 */
record Expansion(float minCosine, float familiarCosine, float score) {
  static final Expansion DEFAULT = new Expansion(0.5f, 0.5f, 1);

  static Expansion parse(Json written) {
    if (written.isNull()) {
      return DEFAULT;
    }
    return new Expansion(
        written.get("min_cosine").number(0, 1),
        written.get("familiar_cosine").number(0, 1),
        written.get("score").number(0, Float.MAX_VALUE));
  }

  /** The score of a clicked document. A neighbour gets that times its cosine. */
  float baseScore(int words) {
    return score * (float) Math.sqrt(words);
  }
}
