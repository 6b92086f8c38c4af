package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.BulkScorer;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;

/**
 * Turns the original scores of one segment's documents, which must come in order, into new ones.
 */
interface Rescoring extends Wrapping {
  float score(int doc, float original) throws IOException;

  /** No document scores more, if no original score is above {@code maxOriginal}. */
  float maxScore(float maxOriginal);

  /** A document whose original score is below this can't reach {@code leastScore}. */
  float leastOriginal(float leastScore);

  Explanation explain(int doc, Explanation original) throws IOException;

  @Override
  default Scorer around(Scorer inner, Weight weight) {
    return new RescoringScorer(weight, inner, this);
  }

  @Override
  default BulkScorer around(BulkScorer inner) {
    return new RescoringBulkScorer(inner, this);
  }
}
