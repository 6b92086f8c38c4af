package org.dssm.lucene;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.IndexReader;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.StoredFields;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.model.FieldText;
import org.dssm.core.model.Model;
import org.dssm.core.model.StoredVector;
import org.dssm.core.node.VectorCache;

/**
 * The fresh vectors of one segment's documents, by one tower: stored, cached, or encoded now. For
 * one thread.
 *
 * <p>It reads the segment itself, under any wrapper that security has put around it, so what one
 * user may see never enters the cache.
 */
final class SegmentVectors {
  private final LeafReader segment;
  private final IndexId index;
  private final String field;
  private final VectorCache cache;
  private final SegmentAccess access;
  private final VectorField stored;
  private VectorCache.Segment cached;

  SegmentVectors(
      LeafReader segment, IndexId index, String field, VectorCache cache, SegmentAccess access)
      throws IOException {
    this.segment = segment;
    this.index = index;
    this.field = field;
    this.cache = cache;
    this.access = access;
    stored = new VectorField(segment, field);
  }

  /** Null if the document's source must be read. Documents must be asked for in order. */
  StoredVector known(int doc) throws IOException {
    StoredVector vector = stored.get(doc);
    if (stored.wasMadeOnShard()) {
      return vector;
    }
    StoredVector remembered = cached().get(doc);
    return remembered == VectorCache.STORED_IS_FRESH ? vector : remembered;
  }

  /** Whether what {@link #known} last gave needed no cache. */
  boolean wasStored() {
    return stored.wasMadeOnShard();
  }

  /** From the document's source. The cache keeps the result. */
  StoredVector make(int doc, StoredFields sources, Model model) throws IOException {
    List<String> text = access.text(sources, doc, model.fields());
    StoredVector unchecked = unchecked(doc);
    if (unchecked != null && unchecked.isFresh(text, model.dimensions())) {
      cached().put(doc, VectorCache.STORED_IS_FRESH);
      return unchecked;
    }
    StoredVector vector = encode(text, model);
    cached().put(doc, vector);
    return vector;
  }

  /** What the index holds, though it may be stale. Null if that is nothing. */
  StoredVector unchecked(int doc) throws IOException {
    return new VectorField(segment, field).get(doc);
  }

  VectorCache.Segment cached() {
    if (cached == null) {
      IndexReader.CacheHelper core = segment.getCoreCacheHelper();
      cached =
          cache.of(
              new VectorCache.Key(core.getKey(), index, field),
              segment.maxDoc(),
              drop -> core.addClosedListener(closed -> drop.run()));
    }
    return cached;
  }

  /** Rounded as a stored vector is, so that the two give the same score. */
  static StoredVector encode(List<String> text, Model model) {
    if (!FieldText.hasText(text)) {
      return VectorCache.NO_TEXT;
    }
    byte[] packed = model.storedVector(text);
    return new StoredVector(packed, 0, packed.length);
  }
}
