package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.util.Bits;
import org.dssm.core.model.Sketch;
import org.dssm.core.model.StoredVector;
import org.dssm.core.node.VectorCache;
import org.dssm.core.search.Additions;

/**
 * Finds the documents of one shard whose cosine with a query reaches the model's least. Whether one
 * is a neighbour depends on no other document, so every page and facet sees the same ones.
 */
final class Neighbours {
  /** A shard of up to this many documents is searched exactly. */
  private static final int MAX_EXACT = 10_000;

  /** How many documents of a segment are read, if the warmer has yet to sketch them. */
  private static final int MAX_UNSKETCHED = 2_000;

  private final Additions additions;
  private final HitVectors vectors;

  /** Null if the search is exact. */
  private final Sketch sketch;

  Neighbours(Additions additions, HitVectors vectors, int documentsInShard) {
    this.additions = additions;
    this.vectors = vectors;
    boolean exact = documentsInShard <= MAX_EXACT;
    sketch = exact ? null : Sketch.of(additions.query().vector(), additions.query().minCosine());
  }

  /** A user who may not see all of the model's fields gets none. */
  ScoredDocuments in(LeafReader visible) throws IOException {
    ScoredDocuments found = new ScoredDocuments();
    HitVectors.InSegment segment = vectors.new InSegment(visible);
    VectorCache.Segment cached = segment.cached();
    if (cached == null) {
      return found;
    }
    Bits live = visible.getLiveDocs();
    long[] sketches = cached.sketches();
    int sketched = sketch == null || sketches == null ? 0 : cached.warmedUpTo;
    for (int doc = 0; sketched > 0 && doc < sketched; doc++) {
      doc = sketch.next(sketches, doc, sketched);
      if (doc < sketched && (live == null || live.get(doc))) {
        addIfNear(found, doc, segment.any(doc));
      }
    }
    int end = visible.maxDoc();
    if (sketch != null && sketched < end) {
      segment.askToWarm();
      end = Math.min(end, sketched + MAX_UNSKETCHED);
    }
    for (int doc = sketched; doc < end; doc++) {
      if (live == null || live.get(doc)) {
        addUnsketched(found, doc, segment.any(doc));
      }
    }
    return found;
  }

  /** Only those that are in a window, which takes no scan. */
  ScoredDocuments among(WindowSearcher window, LeafReaderContext leaf) throws IOException {
    ScoredDocuments found = new ScoredDocuments();
    HitVectors.InSegment segment = vectors.new InSegment(leaf.reader());
    int end = segment.cached() == null ? 0 : window.endOf(leaf);
    for (int i = window.positionOf(leaf.docBase); i < end; i++) {
      int doc = window.docs[i] - leaf.docBase;
      addUnsketched(found, doc, segment.any(doc));
    }
    return found;
  }

  private void addUnsketched(ScoredDocuments found, int doc, StoredVector vector) {
    if (vector != null && wouldPassSketch(vector)) {
      addIfNear(found, doc, vector);
    }
  }

  /** So that the neighbours don't change when the warmer comes by. */
  private boolean wouldPassSketch(StoredVector vector) {
    if (sketch == null) {
      return true;
    }
    long[] alone = new long[Sketch.LONGS];
    Sketch.write(vector, additions.query().vector().length, alone, 0);
    return sketch.next(alone, 0, 1) == 0;
  }

  private void addIfNear(ScoredDocuments found, int doc, StoredVector vector) {
    float cosine = vector == null ? Float.NaN : vector.cosine(additions.query().vector());
    if (cosine >= additions.query().minCosine()) {
      found.add(doc, cosine * additions.query().baseScore());
    }
  }
}
