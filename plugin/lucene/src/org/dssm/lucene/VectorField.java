package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.document.BinaryDocValuesField;
import org.apache.lucene.index.BinaryDocValues;
import org.apache.lucene.index.IndexableField;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.store.ByteArrayDataInput;
import org.apache.lucene.store.ByteArrayDataOutput;
import org.apache.lucene.util.BytesRef;
import org.dssm.core.model.StoredVector;

/**
 * One segment's stored vectors of one tower, read in order of document.
 *
 * <p>The engine's binary field holds a count of values, then the length and bytes of each. A vector
 * that the shard made from the very document that it indexed has one more byte after that, which
 * the engine ignores. Such a vector can't be stale. One that came in {@code _source} can.
 */
public final class VectorField {
  private static final byte MADE_ON_SHARD = 1;
  private static final int MAX_FRAMING_BYTES = 7;

  private final BinaryDocValues values;
  private final ByteArrayDataInput input = new ByteArrayDataInput();
  private boolean madeOnShard;

  VectorField(LeafReader segment, String name) throws IOException {
    values = segment.getBinaryDocValues(name);
  }

  /** Null if the document has none. Valid until the next call. */
  StoredVector get(int doc) throws IOException {
    madeOnShard = false;
    if (values == null || !values.advanceExact(doc)) {
      return null;
    }
    BytesRef stored = values.binaryValue();
    input.reset(stored.bytes, stored.offset, stored.length);
    boolean single = input.readVInt() == 1;
    int length = single ? input.readVInt() : 0;
    madeOnShard = single && input.getPosition() + length < stored.offset + stored.length;
    return new StoredVector(stored.bytes, input.getPosition(), length);
  }

  /** Of the vector that {@link #get} last gave. */
  boolean wasMadeOnShard() {
    return madeOnShard;
  }

  /** The field to index for a vector that the shard has just made. */
  public static IndexableField madeOnShard(String name, byte[] vector) throws IOException {
    byte[] framed = new byte[vector.length + MAX_FRAMING_BYTES];
    ByteArrayDataOutput output = new ByteArrayDataOutput(framed);
    output.writeVInt(1);
    output.writeVInt(vector.length);
    output.writeBytes(vector, vector.length);
    output.writeByte(MADE_ON_SHARD);
    return new BinaryDocValuesField(name, new BytesRef(framed, 0, output.getPosition()));
  }
}
