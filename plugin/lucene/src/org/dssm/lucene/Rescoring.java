package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.Explanation;

/** Turns the text scores of one segment's documents, which must come in order, into new scores. */
interface Rescoring {
  float score(int doc, float textScore) throws IOException;

  /** No document scores more, if no text scores more than {@code maxTextScore}. */
  float maxScore(float maxTextScore);

  /** A document whose text scores less can't reach {@code leastScore}. */
  float leastTextScore(float leastScore);

  Explanation explain(int doc, Explanation ofText) throws IOException;
}
