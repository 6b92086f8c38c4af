package org.dssm.lucene;

import java.util.Arrays;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;
import org.dssm.core.node.QueryCache;

/**
 * Some documents of one segment, each with a score. They are added in order. After that, any thread
 * may read them.
 */
final class ScoredDocuments {
  private int[] docs = new int[0];
  private float[] scores = new float[0];
  private int size;

  /** There are none if {@code kept} is null. */
  static ScoredDocuments of(QueryCache.Result kept) {
    ScoredDocuments documents = new ScoredDocuments();
    if (kept != null) {
      documents.docs = kept.docs();
      documents.scores = kept.values();
      documents.size = kept.docs().length;
    }
    return documents;
  }

  void add(int doc, float score) {
    if (size == docs.length) {
      docs = Arrays.copyOf(docs, 2 * size + 8);
      scores = Arrays.copyOf(scores, docs.length);
    }
    docs[size] = doc;
    scores[size] = score;
    size++;
  }

  boolean isEmpty() {
    return size == 0;
  }

  QueryCache.Result toKeep(int liveDocuments) {
    return new QueryCache.Result(
        Arrays.copyOf(docs, size), Arrays.copyOf(scores, size), liveDocuments);
  }

  /** Null if there are none. */
  Scorer scorer(Weight weight, float boost) {
    if (isEmpty()) {
      return null;
    }
    Reading reading = new Reading();
    float maxScore = maxScore();
    return new VersionedScorer(weight) {
      @Override
      public DocIdSetIterator iterator() {
        return reading;
      }

      @Override
      public int docID() {
        return reading.docID();
      }

      @Override
      public float score() {
        return boost * reading.score();
      }

      @Override
      public float getMaxScore(int upTo) {
        return boost * maxScore;
      }
    };
  }

  private float maxScore() {
    float most = 0;
    for (int i = 0; i < size; i++) {
      most = Math.max(most, scores[i]);
    }
    return most;
  }

  /** Goes through them once. */
  final class Reading extends DocIdSetIterator {
    private int at = -1;
    private int doc = -1;

    float score() {
      return scores[at];
    }

    @Override
    public int docID() {
      return doc;
    }

    @Override
    public int nextDoc() {
      at++;
      doc = at < size ? docs[at] : NO_MORE_DOCS;
      return doc;
    }

    @Override
    public int advance(int target) {
      if (nextDoc() >= target) {
        return doc;
      }
      int found = Arrays.binarySearch(docs, at, size, target);
      at = (found >= 0 ? found : -found - 1) - 1;
      return nextDoc();
    }

    @Override
    public long cost() {
      return size;
    }
  }
}
