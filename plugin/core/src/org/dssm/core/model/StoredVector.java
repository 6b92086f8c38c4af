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
import java.util.zip.CRC32;

/**
 * A document's vector as the index holds it: a format byte, a little-endian float32 scale, 8 bytes
 * of the SHA-256 of its text, then an int8 for each dimension. Format 2 goes on with the document's
 * key, a little-endian int32, and then its {@link Signature}. Format 3 has the key of its title
 * between those two.
 */
public record StoredVector(byte[] bytes, int offset, int length) {
  private static final byte PLAIN = 1;
  private static final byte EXTENDED = 2;
  private static final byte WITH_TITLE = 3;
  private static final int NO_KEY = -1;
  private static final int SCALE = 1;
  private static final int HASH = 5;
  private static final int VALUES = 13;
  private static final VarHandle FLOAT =
      MethodHandles.byteArrayViewVarHandle(float[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle INT =
      MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);

  /** The 30 bits by which a document's clicks are found. With no id, it is a key that no id has. */
  public static int keyOf(String id) {
    if (id == null) {
      return NO_KEY;
    }
    CRC32 crc = new CRC32();
    crc.update(id.getBytes(StandardCharsets.UTF_8));
    return (int) (crc.getValue() >> 2);
  }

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
   * Turns a vector of format 1 into one of format 3, or of 2 if the key of its {@code title} is
   * null. A header alone stays as it is.
   */
  public static byte[] extended(byte[] packed, String id, Integer title, byte[] signature) {
    if (packed.length == VALUES) {
      return packed;
    }
    byte format = title == null ? EXTENDED : WITH_TITLE;
    ByteBuffer extended =
        ByteBuffer.allocate(packed.length + keyBytes(format) + signature.length)
            .order(ByteOrder.LITTLE_ENDIAN)
            .put(packed)
            .putInt(keyOf(id));
    if (title != null) {
      extended.putInt(title);
    }
    return extended.put(signature).put(0, format).array();
  }

  private static int keyBytes(byte format) {
    return (format - PLAIN) * Integer.BYTES;
  }

  /**
   * The document's signals for a query, or null if these bytes hold no vector of its length.
   *
   * @param model null if it isn't loaded, and then no document is popular
   */
  public Signals signals(EncodedQuery query, Model model) {
    float cosine = cosine(query.vector());
    if (Float.isNaN(cosine)) {
      return null;
    }
    if (bytes[offset] == PLAIN) {
      return new Signals(cosine, 0, 0, 0, 0);
    }
    int dimensions = query.vector().length;
    int key = key(dimensions);
    int signature = offset + VALUES + dimensions + keyBytes(bytes[offset]);
    float coverage = Signature.coverage(query.probes(), bytes, signature, offset + length);
    float popularity = model == null ? 0 : model.popularity(key);
    boolean isExact =
        bytes[offset] == WITH_TITLE
            && query.clicked().isEmpty()
            && (int) INT.get(bytes, signature - Integer.BYTES) == query.titleKey();
    return new Signals(cosine, coverage, query.clicks(key), popularity, isExact ? 1 : 0);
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

  /** Whether this is whole, and was made for this document from exactly its texts. */
  public boolean isFresh(DocumentText document, int dimensions) {
    boolean headerAlone = length == VALUES && bytes[offset] == PLAIN && scale() == 0;
    boolean whole = holds(dimensions) && scale() > 0 && scale() <= 1;
    if (!headerAlone && !whole) {
      return false;
    }
    byte[] hash = hash(document.texts());
    boolean ofItsText = Arrays.equals(bytes, offset + HASH, offset + VALUES, hash, 0, hash.length);
    return ofItsText && (bytes[offset] == PLAIN || key(dimensions) == keyOf(document.id()));
  }

  boolean holds(int dimensions) {
    int rest = length - VALUES - dimensions;
    if (rest == 0) {
      return bytes[offset] == PLAIN;
    }
    if (rest < 0 || (bytes[offset] != EXTENDED && bytes[offset] != WITH_TITLE)) {
      return false;
    }
    int signature = rest - keyBytes(bytes[offset]);
    return signature >= Signature.MIN_BYTES && signature <= Signature.MAX_BYTES;
  }

  int value(int dimension) {
    return bytes[offset + VALUES + dimension];
  }

  private int key(int dimensions) {
    return (int) INT.get(bytes, offset + VALUES + dimensions);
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
