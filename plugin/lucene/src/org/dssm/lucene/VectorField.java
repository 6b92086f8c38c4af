package org.dssm.plugin;

import java.io.IOException;
import java.util.Map;
import org.apache.lucene.document.BinaryDocValuesField;
import org.apache.lucene.index.BinaryDocValues;
import org.apache.lucene.index.IndexableField;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.store.ByteArrayDataInput;
import org.apache.lucene.store.ByteArrayDataOutput;
import org.apache.lucene.util.BytesRef;
import org.dssm.model.StoredVector;
import org.opensearch.cluster.metadata.MappingMetadata;

/**
 * One segment's stored vectors of one tower, read in order of document.
 *
 * <p>The engine's binary field holds a count of values, then the length and bytes of each. A vector
 * that the shard made from the very document that it indexed has one more byte after that, which
 * the engine ignores. Such a vector can't be stale. One that came in {@code _source} can.
 */
final class VectorField {
  /** The object, in the mapping, that holds a field for each tower. */
  static final String PARENT = "dssm";

  /** The key, in such a field's {@code meta}, of its deployment's mark. */
  static final String MARK = "dssm";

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

  static IndexableField madeOnShard(String name, byte[] vector) throws IOException {
    byte[] framed = new byte[vector.length + MAX_FRAMING_BYTES];
    ByteArrayDataOutput output = new ByteArrayDataOutput(framed);
    output.writeVInt(1);
    output.writeVInt(vector.length);
    output.writeBytes(vector, vector.length);
    output.writeByte(MADE_ON_SHARD);
    return new BinaryDocValuesField(name, new BytesRef(framed, 0, output.getPosition()));
  }

  /** Whether the mapping has a field for the vectors of the deployment with this mark. */
  static boolean isMarked(MappingMetadata mapping, String mark) {
    Map<?, ?> root = mapping == null ? Map.of() : mapping.sourceAsMap();
    Map<?, ?> fields = child(child(child(root, "properties"), PARENT), "properties");
    return fields.keySet().stream()
        .anyMatch(tower -> mark.equals(child(child(fields, tower), "meta").get(MARK)));
  }

  private static Map<?, ?> child(Map<?, ?> parent, Object key) {
    return parent.get(key) instanceof Map<?, ?> child ? child : Map.of();
  }
}
