package org.dssm.core.model;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.List;

/**
 * A document's vector as the index holds it: a format byte, a little-endian float32 scale, 8 bytes
 * of the SHA-256 of its text, then an int8 for each dimension.
 */
public record StoredVector(byte[] bytes, int offset, int length) {
  private static final byte FORMAT = 1;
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
        .put(FORMAT)
        .putFloat(scale)
        .put(hash(texts));
    return packed;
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
    boolean whole = holds(dimensions) && scale() > 0 && scale() <= 1 || holds(0) && scale() == 0;
    return whole
        && Arrays.equals(bytes, offset + HASH, offset + VALUES, hash(texts), 0, VALUES - HASH);
  }

  private boolean holds(int dimensions) {
    return length == VALUES + dimensions && bytes[offset] == FORMAT;
  }

  private float scale() {
    return (float) FLOAT.get(bytes, offset + SCALE);
  }

  private static byte[] hash(List<String> texts) {
    byte[] text = String.join("\0", texts).getBytes(StandardCharsets.UTF_8);
    return Arrays.copyOf(sha256(text), VALUES - HASH);
  }

  public static byte[] sha256(byte[] content) {
    try {
      return MessageDigest.getInstance("SHA-256").digest(content);
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }
}
