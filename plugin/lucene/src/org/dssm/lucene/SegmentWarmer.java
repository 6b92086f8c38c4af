package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.IndexReader;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.util.Bits;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.model.Model;
import org.dssm.core.model.Sketch;
import org.dssm.core.model.StoredVector;
import org.dssm.core.node.VectorCache;

/** Does the reading and encoding for the core's {@code Warmer}, a few documents at a time. */
public record SegmentWarmer(IndexId index, VectorCache cache, SegmentAccess access) {
  /** Between steps the searcher is released, so that merged segments can be deleted. */
  private static final int DOCUMENTS_IN_A_STEP = 5000;

  /** Goes on with the first unfinished segment of a shard. Returns whether there was one. */
  public boolean step(IndexReader shard, Model model) throws IOException {
    for (LeafReaderContext leaf : shard.leaves()) {
      SegmentReader segment = access.unwrap(leaf.reader());
      SegmentVectors vectors =
          new SegmentVectors(segment, index, model.vectorField(), cache, access);
      if (vectors.cached().warmedUpTo < segment.maxDoc()) {
        encodeSome(segment, leaf.reader().getLiveDocs(), vectors, model);
        return true;
      }
    }
    return false;
  }

  private void encodeSome(SegmentReader segment, Bits live, SegmentVectors vectors, Model model)
      throws IOException {
    StoredFields inOrder = segment.getFieldsReader().getMergeInstance();
    VectorCache.Segment cached = vectors.cached();
    int end = Math.min(cached.warmedUpTo + DOCUMENTS_IN_A_STEP, segment.maxDoc());
    if (cached.warmedUpTo == 0) {
      cached.reserveSketches();
    }
    long[] sketches = cached.sketches();
    for (int doc = cached.warmedUpTo; doc < end && cache.hasRoomToWarm(); doc++) {
      try {
        if (live == null || live.get(doc)) {
          StoredVector known = vectors.known(doc);
          StoredVector vector = known == null ? vectors.make(doc, inOrder, model) : known;
          if (sketches != null) {
            Sketch.write(vector, model.dimensions(), sketches, doc);
          }
        }
      } finally {
        cached.warmedUpTo = doc + 1; // A document that can't be read must not hold up the rest.
      }
    }
  }
}
