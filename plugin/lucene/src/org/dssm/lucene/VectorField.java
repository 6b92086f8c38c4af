package org.dssm.lucene;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import org.apache.lucene.document.BinaryDocValuesField;
import org.apache.lucene.index.BinaryDocValues;
import org.apache.lucene.index.IndexableField;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.store.ByteArrayDataInput;
import org.apache.lucene.util.BytesRef;
import org.dssm.core.model.StoredVector;

/**
 * One segment's stored vectors of one tower, read in order of document.
 *
 * <p>A vector that came in {@code _source} is in the mapped field, and may be stale. One that the
 * shard made from the very document that it indexed can't be. That one is in a field that no
 * mapping names, where no script or aggregation can read what it tells of a hidden text.
 */
public final class VectorField {
  private static final String UNMAPPED = "#shard";

  /** The engine's binary field holds a count of values, then the length and bytes of each. */
  private static final byte[] ONE_EMPTY_VALUE = {1, 0};

  private final BinaryDocValues fromShard;
  private final BinaryDocValues fromSource;
  private final ByteArrayDataInput input = new ByteArrayDataInput();
  private boolean madeOnShard;

  VectorField(LeafReader segment, String name) throws IOException {
    fromShard = segment.getBinaryDocValues(name + UNMAPPED);
    fromSource = segment.getBinaryDocValues(name);
  }

  /** Null if the document has none. Valid until the next call. */
  StoredVector get(int doc) throws IOException {
    madeOnShard = fromShard != null && fromShard.advanceExact(doc);
    if (madeOnShard) {
      BytesRef stored = fromShard.binaryValue();
      return new StoredVector(stored.bytes, stored.offset, stored.length);
    }
    if (fromSource == null || !fromSource.advanceExact(doc)) {
      return null;
    }
    BytesRef stored = fromSource.binaryValue();
    input.reset(stored.bytes, stored.offset, stored.length);
    int length = input.readVInt() == 1 ? input.readVInt() : 0;
    return new StoredVector(stored.bytes, input.getPosition(), length);
  }

  /** Of the vector that {@link #get} last gave. */
  boolean wasMadeOnShard() {
    return madeOnShard;
  }

  /** Whether the shard made the vector of any of a segment's documents. */
  static boolean isMadeIn(LeafReader segment, String name) {
    return segment.getFieldInfos().fieldInfo(name + UNMAPPED) != null;
  }

  /** The bytes of the vector that the shard made for a document, or null. */
  public static byte[] madeOnShard(LeafReader segment, String name, int doc) throws IOException {
    BinaryDocValues values = segment.getBinaryDocValues(name + UNMAPPED);
    if (values == null || !values.advanceExact(doc)) {
      return null;
    }
    BytesRef stored = values.binaryValue();
    return Arrays.copyOfRange(stored.bytes, stored.offset, stored.offset + stored.length);
  }

  /**
   * Adds a vector that the shard has just made to a document's fields. The mapped field gets an
   * empty value if it has none, so that an {@code exists} query finds the document.
   */
  public static void add(List<IndexableField> document, String name, byte[] vector) {
    String unmapped = name + UNMAPPED;
    document.removeIf(field -> field.name().equals(unmapped));
    document.add(new BinaryDocValuesField(unmapped, new BytesRef(vector)));
    if (document.stream().noneMatch(field -> field.name().equals(name))) {
      document.add(new BinaryDocValuesField(name, new BytesRef(ONE_EMPTY_VALUE)));
    }
  }
}
