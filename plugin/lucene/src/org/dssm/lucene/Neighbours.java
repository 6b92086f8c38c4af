package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.IndexReader;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.util.Bits;
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.Sketch;
import org.dssm.core.model.StoredVector;
import org.dssm.core.node.NodeServices;
import org.dssm.core.node.QueryCache;
import org.dssm.core.node.ShardKey;
import org.dssm.core.node.VectorCache;
import org.dssm.core.search.Additions;

/**
 * Finds the documents of one shard whose cosine with a query reaches the model's least. Whether one
 * is a neighbour depends on no other document, so every page and facet sees the same ones.
 *
 * <p>For the same reason a segment's neighbours never change, and the node keeps them. They are of
 * the segment itself, whoever asked. The engine then drops those that a user may not see, as it
 * does among the matches of a term.
 */
final class Neighbours {
  /** A shard of up to this many documents is searched exactly. */
  private static final int MAX_EXACT = 10_000;

  /** How many documents of a segment are read, if the warmer has yet to sketch them. */
  private static final int MAX_UNSKETCHED = 2_000;

  /** All that decides a segment's neighbours and their scores. */
  private record Key(ShardKey shard, String field, EncodedQuery query, boolean isExact) {}

  private final EncodedQuery query;
  private final Key key;
  private final IndexReader reader;
  private final SegmentAccess access;
  private final NodeServices node;
  private final HitVectors vectors;

  /** Null until a scan needs them. */
  private Sketch sketch;

  private CosineBound bound;

  Neighbours(
      Additions additions,
      ShardKey shard,
      IndexReader reader,
      SegmentAccess access,
      NodeServices node) {
    this.reader = reader;
    this.access = access;
    this.node = node;
    query = additions.query();
    vectors = new HitVectors(shard, additions.vectors(), node, access, node.budgetNanos());
    key =
        new Key(
            shard,
            additions.vectors().field(),
            query.withoutClicks(),
            reader.maxDoc() <= MAX_EXACT);
  }

  /** By the ordinal of each segment. A user who may not see all of the model's fields gets none. */
  ScoredDocuments[] inEachSegment() throws IOException {
    QueryCache.Visit visit = node.queries().new Visit(key, key.query, null);
    ScoredDocuments[] found = new ScoredDocuments[reader.leaves().size()];
    for (LeafReaderContext leaf : reader.leaves()) {
      found[leaf.ord] =
          vectors.areHidden(leaf.reader()) ? new ScoredDocuments() : in(leaf.reader(), visit);
    }
    visit.save();
    return found;
  }

  private ScoredDocuments in(LeafReader visible, QueryCache.Visit visit) throws IOException {
    SegmentReader segment = access.unwrap(visible);
    Object core = segment.getCoreCacheHelper().getKey();
    QueryCache.Result kept = visit.get(core);
    // A point in time may see documents that were deleted before the scan.
    if (kept != null && kept.liveDocuments() >= segment.numDocs()) {
      return ScoredDocuments.of(kept);
    }
    ScoredDocuments found = new ScoredDocuments();
    if (scan(segment, vectors.new InSegment(visible), found)) {
      visit.put(core, found.toKeep(segment.numDocs()));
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
      addIfNear(found, doc, segment.any(doc), false);
    }
    return found;
  }

  /** Returns whether every vector was at hand, so that a later scan would find the same. */
  private boolean scan(SegmentReader segment, HitVectors.InSegment vectors, ScoredDocuments found)
      throws IOException {
    Bits live = segment.getLiveDocs();
    VectorCache.Segment cached = vectors.cached();
    long[] sketches = cached.sketches();
    int sketched = key.isExact || sketches == null ? 0 : cached.warmedUpTo;
    for (int doc = 0; doc < sketched; doc++) {
      doc = sketch().next(sketches, doc, sketched);
      if (doc < sketched && (live == null || live.get(doc))) {
        addIfNear(found, doc, vectors.any(doc), true);
      }
    }

    int end = segment.maxDoc();
    if (!key.isExact && sketched < end) {
      vectors.askToWarm();
      end = Math.min(end, sketched + MAX_UNSKETCHED);
    }
    for (int doc = sketched; doc < end; doc++) {
      if (live == null || live.get(doc)) {
        addIfNear(found, doc, vectors.any(doc), false);
      }
    }
    return end == segment.maxDoc() && !vectors.wasCold();
  }

  /**
   * One that isn't sketched yet must pass the same test, so that the neighbours don't change when
   * the warmer comes by.
   */
  private void addIfNear(
      ScoredDocuments found, int doc, StoredVector vector, boolean hasPassedSketch) {
    float cosine = cosine(vector);
    if (cosine >= query.minCosine()
        && (hasPassedSketch || key.isExact || wouldPassSketch(vector))) {
      found.add(doc, cosine * query.baseScore());
    }
  }

  private boolean wouldPassSketch(StoredVector vector) {
    long[] alone = new long[Sketch.LONGS];
    Sketch.write(vector, query.vector().length, alone, 0);
    return sketch().next(alone, 0, 1) == 0;
  }

  /** NaN if it is sure to be too small. */
  private float cosine(StoredVector vector) {
    bound = bound == null ? new CosineBound(query.vector()) : bound;
    return bound.of(vector) >= query.minCosine() ? vector.cosine(query.vector()) : Float.NaN;
  }

  private Sketch sketch() {
    sketch = sketch == null ? Sketch.of(query.vector(), query.minCosine()) : sketch;
    return sketch;
  }
}
