package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.search.Weight;

/** Hands a scorer of the plugin's own to Lucene 10. */
abstract class VersionedWeight extends Weight {
  VersionedWeight(Query query) {
    super(query);
  }

  /** Null if no document matches. */
  abstract Scorer scorerOf(LeafReaderContext segment) throws IOException;

  @Override
  public ScorerSupplier scorerSupplier(LeafReaderContext segment) throws IOException {
    Scorer scorer = scorerOf(segment);
    return scorer == null ? null : new DefaultScorerSupplier(scorer);
  }

  @Override
  public boolean isCacheable(LeafReaderContext segment) {
    return false;
  }
}
