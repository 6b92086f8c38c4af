package org.dssm.plugin;

import java.io.IOException;
import org.apache.lucene.index.BinaryDocValues;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.store.ByteArrayDataInput;
import org.apache.lucene.util.BytesRef;
import org.dssm.model.StoredVector;

/** One segment's vectors of one tower, read in order of document. */
final class VectorField {
  /** The object, in mapping and source, that holds a field for each tower. */
  static final String PARENT = "dssm";

  private final BinaryDocValues values;
  private final ByteArrayDataInput input = new ByteArrayDataInput();

  VectorField(LeafReaderContext segment, String name) throws IOException {
    values = segment.reader().getBinaryDocValues(name);
  }

  /** Null if the document has none. Valid until the next call. */
  StoredVector get(int doc) throws IOException {
    if (values == null || !values.advanceExact(doc)) {
      return null;
    }
    // The engine stores a count of values, then the length and bytes of each.
    BytesRef stored = values.binaryValue();
    input.reset(stored.bytes, stored.offset, stored.length);
    int length = input.readVInt() == 1 ? input.readVInt() : 0;
    return new StoredVector(stored.bytes, input.getPosition(), length);
  }
}
