package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;

/** Hands a scorer of the plugin's own to Lucene 9. */
abstract class VersionedWeight extends Weight {
  VersionedWeight(Query query) {
    super(query);
  }

  /** Null if no document matches. */
  abstract Scorer scorerOf(LeafReaderContext segment) throws IOException;

  @Override
  public Scorer scorer(LeafReaderContext segment) throws IOException {
    return scorerOf(segment);
  }

  @Override
  public boolean isCacheable(LeafReaderContext segment) {
    return false;
  }
}
