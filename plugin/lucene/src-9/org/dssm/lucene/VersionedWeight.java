package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;

/** Hands a list of scored documents to Lucene 9. */
abstract class VersionedWeight extends Weight {
  private final float boost;

  VersionedWeight(Query query, float boost) {
    super(query);
    this.boost = boost;
  }

  abstract ScoredDocuments documents(LeafReaderContext segment) throws IOException;

  @Override
  public Scorer scorer(LeafReaderContext segment) throws IOException {
    ScoredDocuments documents = documents(segment);
    if (documents.cost() == 0) {
      return null;
    }
    return new Scorer(this) {
      @Override
      public DocIdSetIterator iterator() {
        return documents;
      }

      @Override
      public int docID() {
        return documents.docID();
      }

      @Override
      public float score() {
        return boost * documents.score();
      }

      @Override
      public float getMaxScore(int upTo) {
        return boost * documents.maxScore();
      }
    };
  }
}
