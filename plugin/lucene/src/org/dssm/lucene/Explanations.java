package org.dssm.lucene;

import org.apache.lucene.search.Explanation;

/** Builds the parts that several explanations have. */
final class Explanations {
  private Explanations() {}

  static Explanation times(float factor, String name, Explanation inner) {
    if (factor == 1 || !inner.isMatch()) {
      return inner;
    }
    float product = factor * inner.getValue().floatValue();
    return Explanation.match(product, "product of:", inner, Explanation.match(factor, name));
  }
}
