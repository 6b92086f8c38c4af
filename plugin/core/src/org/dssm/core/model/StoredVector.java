package org.dssm.core.model;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import org.dssm.core.clicks.Hashes;

/**
 * A document's vector as the index holds it: a format byte, a little-endian float32 scale, 8 bytes
 * of the SHA-256 of its text, then an int8 for each dimension. Format 3 goes on with its {@link
 * Title}, and then its {@link Signature}. Format 2 has 4 bytes that nothing reads in place of the
 * title.
 */
public record StoredVector(byte[] bytes, int offset, int length) {
  private static final byte PLAIN = 1;
  private static final byte EXTENDED = 2;
  private static final byte WITH_TITLE = 3;
  private static final byte[] UNREAD = {-1, -1, -1, -1};
  private static final int SCALE = 1;
  private static final int HASH = 5;
  private static final int VALUES = 13;
  private static final VarHandle FLOAT =
      MethodHandles.byteArrayViewVarHandle(float[].class, ByteOrder.LITTLE_ENDIAN);

  /**
   * Text with no features has a null {@code vector}, and stores a header alone: it was seen, and
   * has no cosine.
   */
  public static byte[] pack(float[] vector, List<String> texts) {
    float[] values = vector == null ? new float[0] : vector;
    float largest = Float.MIN_NORMAL;
    for (float value : values) {
      largest = Math.max(largest, Math.abs(value));
    }
    byte[] packed = new byte[VALUES + values.length];
    int squares = 0;
    for (int i = 0; i < values.length; i++) {
      int rounded = (int) Math.rint(values[i] / largest * 127);
      packed[VALUES + i] = (byte) rounded;
      squares += rounded * rounded;
    }
    float scale = squares == 0 ? 0 : (float) (1 / Math.sqrt(squares));
    ByteBuffer.wrap(packed)
        .order(ByteOrder.LITTLE_ENDIAN)
        .put(PLAIN)
        .putFloat(scale)
        .put(hash(texts));
    return packed;
  }

  /**
   * Turns a vector of format 1 into one of format 2 or 3, by the words of each field. A header
   * alone stays as it is.
   */
  public static byte[] extended(byte[] packed, List<String> fields, int format) {
    if (packed.length == VALUES) {
      return packed;
    }
    byte[] title = format == WITH_TITLE ? Title.pack(fields.get(0)) : UNREAD;
    byte[] signature = Signature.sign(fields, format);
    return ByteBuffer.allocate(packed.length + title.length + signature.length)
        .put(packed)
        .put(title)
        .put(signature)
        .put(0, (byte) format)
        .array();
  }

  /** How much of the query the document has. Format 1 can't tell. */
  float coverage(EncodedQuery query) {
    if (bytes[offset] == PLAIN) {
      return 0;
    }
    int signature = offset + VALUES + query.vector().length + titleBytes();
    return Signature.coverage(query, bytes, signature, offset + length);
  }

  /** Null before format 3. */
  Title title(int dimensions) {
    return bytes[offset] == WITH_TITLE ? new Title(bytes, offset + VALUES + dimensions) : null;
  }

  /** The cosine with a unit vector, or NaN if these bytes hold no vector of its length. */
  public float cosine(float[] query) {
    if (!holds(query.length)) {
      return Float.NaN;
    }
    // The JIT may not reorder a sum of floats, so each step would wait for the one before.
    int at = offset + VALUES;
    int i = 0;
    float dot = 0;
    for (; i + 3 < query.length; i += 4) {
      dot +=
          (query[i] * bytes[at + i] + query[i + 1] * bytes[at + i + 1])
              + (query[i + 2] * bytes[at + i + 2] + query[i + 3] * bytes[at + i + 3]);
    }
    for (; i < query.length; i++) {
      dot += query[i] * bytes[at + i];
    }
    return Math.max(-1, Math.min(1, dot * scale()));
  }

  /** Whether this is whole, and was made from exactly these texts. */
  public boolean isFresh(List<String> texts, int dimensions) {
    boolean headerAlone = length == VALUES && bytes[offset] == PLAIN && scale() == 0;
    boolean whole = holds(dimensions) && scale() > 0 && scale() <= 1;
    if (!headerAlone && !whole) {
      return false;
    }
    byte[] hash = hash(texts);
    return Arrays.equals(bytes, offset + HASH, offset + VALUES, hash, 0, hash.length);
  }

  /** Whether these bytes hold a vector of this length. */
  public boolean holds(int dimensions) {
    int rest = length - VALUES - dimensions;
    if (rest == 0) {
      return bytes[offset] == PLAIN;
    }
    if (rest < 0 || (bytes[offset] != EXTENDED && bytes[offset] != WITH_TITLE)) {
      return false;
    }
    int signature = rest - titleBytes();
    return signature >= Signature.MIN_BYTES && signature <= Signature.MAX_BYTES;
  }

  private int titleBytes() {
    return bytes[offset] == WITH_TITLE ? Title.BYTES : UNREAD.length;
  }

  int value(int dimension) {
    return bytes[offset + VALUES + dimension];
  }

  /** Fills an array with its first values. */
  public void copyValues(byte[] into) {
    System.arraycopy(bytes, offset + VALUES, into, 0, into.length);
  }

  /** What makes a unit vector of its values. */
  public float scale() {
    return (float) FLOAT.get(bytes, offset + SCALE);
  }

  private static byte[] hash(List<String> texts) {
    byte[] text = String.join("\0", texts).getBytes(StandardCharsets.UTF_8);
    return Arrays.copyOf(Hashes.sha256(text), VALUES - HASH);
  }
}
