package org.dssm.core.clicks;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.List;
import java.util.Locale;
import java.util.zip.CRC32;

/** The 64-bit hashes under which clicks are kept. The twin of clicks/hashes.py. */
public final class Hashes {
  private Hashes() {}

  /** {@code words} are those of the first {@code characters} of the query text. */
  public static long ofQuery(String text, int characters, List<String> words) {
    StringBuilder folded = new StringBuilder(String.join(" ", words));
    text.codePoints()
        .limit(characters)
        .filter(code -> code == '+' || code == '#')
        .forEach(folded::appendCodePoint);
    return first64(folded.toString());
  }

  /** What a context's hashes differ from everyone's by. It is 0 for null. */
  static long ofContext(String context, boolean isShared) {
    if (context == null) {
      return 0;
    }
    return first64("\0" + (isShared ? context.toLowerCase(Locale.ROOT) : context));
  }

  public static long ofDocument(String key) {
    return crc32(key) << Integer.SIZE | first64(key) & 0xFFFFFFFFL;
  }

  public static long crc32(String text) {
    CRC32 crc = new CRC32();
    crc.update(text.getBytes(StandardCharsets.UTF_8));
    return crc.getValue();
  }

  public static byte[] sha256(byte[] content) {
    try {
      return MessageDigest.getInstance("SHA-256").digest(content);
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }

  private static long first64(String text) {
    byte[] hash = sha256(text.getBytes(StandardCharsets.UTF_8));
    return ByteBuffer.wrap(hash).order(ByteOrder.LITTLE_ENDIAN).getLong();
  }
}
