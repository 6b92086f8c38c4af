package org.dssm.core.model;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.zip.CRC32;

/** Tells real queries from nonsense, by a bundle's words.bin. The twin of vocabulary.py. */
final class Vocabulary {
  private final int[] hashes;

  Vocabulary(byte[] content) {
    hashes = new int[content.length / Integer.BYTES];
    ByteBuffer.wrap(content).order(ByteOrder.LITTLE_ENDIAN).asIntBuffer().get(hashes);
  }

  /** Whether at least half of a query's words are known. */
  boolean isFamiliar(List<String> words) {
    int found = 0;
    for (String word : words) {
      CRC32 crc = new CRC32();
      crc.update(word.getBytes(StandardCharsets.UTF_8));
      found += Arrays.binarySearch(hashes, (int) crc.getValue()) >= 0 ? 1 : 0;
    }
    return found > 0 && 2 * found >= words.size();
  }
}
