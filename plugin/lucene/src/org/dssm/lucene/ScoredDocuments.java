package org.dssm.lucene;

import java.util.Arrays;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.util.ArrayUtil;

/**
 * Some documents of one segment, each with a score. They are added in order, and then read once.
 */
final class ScoredDocuments extends DocIdSetIterator {
  private int[] docs = new int[0];
  private float[] scores = new float[0];
  private float maxScore;
  private int size;
  private int at = -1;

  void add(int doc, float score) {
    docs = ArrayUtil.grow(docs, size + 1);
    scores = ArrayUtil.grow(scores, size + 1);
    docs[size] = doc;
    scores[size] = score;
    maxScore = Math.max(maxScore, score);
    size++;
  }

  /** The same documents, for another reading. */
  ScoredDocuments fromTheStart() {
    ScoredDocuments again = new ScoredDocuments();
    again.docs = docs;
    again.scores = scores;
    again.maxScore = maxScore;
    again.size = size;
    return again;
  }

  float score() {
    return scores[at];
  }

  float maxScore() {
    return maxScore;
  }

  @Override
  public int docID() {
    if (at < 0) {
      return -1;
    }
    return at < size ? docs[at] : NO_MORE_DOCS;
  }

  @Override
  public int nextDoc() {
    at++;
    return docID();
  }

  @Override
  public int advance(int target) {
    int found = Arrays.binarySearch(docs, Math.min(at + 1, size), size, target);
    at = found >= 0 ? found : -found - 1;
    return docID();
  }

  @Override
  public long cost() {
    return size;
  }
}
