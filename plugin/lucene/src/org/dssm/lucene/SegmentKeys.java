package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.DocValues;
import org.apache.lucene.index.DocValuesType;
import org.apache.lucene.index.FieldInfo;
import org.apache.lucene.index.IndexReader;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.index.SortedNumericDocValues;
import org.apache.lucene.index.SortedSetDocValues;
import org.apache.lucene.index.StoredFields;
import org.dssm.core.clicks.Hashes;
import org.dssm.core.node.KeyCache;

/**
 * Reads the keys of one segment's documents, which must be asked for in order. A document's key is
 * its smallest value in the id field, or else its id.
 */
final class SegmentKeys {
  private interface Values {
    /** Null if the document has none. */
    String first(int doc) throws IOException;
  }

  private final SegmentReader segment;
  private final String idField;
  private final SegmentAccess access;
  private final long[] hashes;
  private Values values;
  private StoredFields stored;

  private SegmentKeys(SegmentReader segment, String idField, SegmentAccess access, long[] hashes) {
    this.segment = segment;
    this.idField = idField;
    this.access = access;
    this.hashes = hashes;
  }

  /** To a user whose role hides the id field, no document has a value in it. */
  static SegmentKeys of(LeafReader visible, String idField, SegmentAccess access, KeyCache cache)
      throws IOException {
    SegmentReader segment = access.unwrap(visible);
    boolean isSeen = idField != null && !FieldSecurity.hides(idField, visible, segment);
    String field = isSeen ? idField : null;
    IndexReader.CacheHelper core = segment.getCoreCacheHelper();
    long[] hashes =
        cache.of(
            core.getKey(),
            field,
            segment.maxDoc(),
            drop -> core.addClosedListener(closed -> drop.run()),
            empty -> new SegmentKeys(segment, field, access, empty).readAll());
    return new SegmentKeys(segment, field, access, hashes);
  }

  long hash(int doc) throws IOException {
    if (hashes == null) {
      return read(doc);
    }
    if (hashes[doc] == KeyCache.UNKNOWN) {
      hashes[doc] = read(doc);
    }
    return hashes[doc];
  }

  private void readAll() throws IOException {
    if (!segment.tryIncRef()) {
      return;
    }
    try {
      stored = segment.getFieldsReader().getMergeInstance();
      for (int doc = 0; doc < hashes.length; doc++) {
        hash(doc);
      }
    } finally {
      segment.decRef();
    }
  }

  private long read(int doc) throws IOException {
    values = values == null ? values() : values;
    String key = values.first(doc);
    if (key == null) {
      stored = stored == null ? segment.storedFields() : stored;
      key = access.id(stored, doc);
    }
    return Hashes.ofDocument(key == null ? "" : key);
  }

  private Values values() throws IOException {
    FieldInfo field = idField == null ? null : segment.getFieldInfos().fieldInfo(idField);
    switch (field == null ? DocValuesType.NONE : field.getDocValuesType()) {
      case SORTED, SORTED_SET -> {
        SortedSetDocValues texts = DocValues.getSortedSet(segment, idField);
        return doc ->
            texts.advanceExact(doc) ? texts.lookupOrd(texts.nextOrd()).utf8ToString() : null;
      }
      case NUMERIC, SORTED_NUMERIC -> {
        SortedNumericDocValues numbers = DocValues.getSortedNumeric(segment, idField);
        return doc -> numbers.advanceExact(doc) ? Long.toString(numbers.nextValue()) : null;
      }
      default -> {
        return doc -> null;
      }
    }
  }
}
