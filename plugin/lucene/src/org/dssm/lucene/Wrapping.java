package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.BulkScorer;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;

/** Changes what another query gives in one segment. It is used once, in either of its forms. */
interface Wrapping {
  Scorer around(Scorer inner, Weight weight) throws IOException;

  /** A query's own bulk scorer is much faster than its scorer. */
  BulkScorer around(BulkScorer inner) throws IOException;
}
