package org.dssm.model;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.zip.CRC32;

/** Text to the rows of a tower's first layer. The twin of word_hashing.py. */
record WordHashing(Alphabet alphabet, int tableRows, boolean words) {
  static final int MAX_CHARACTERS = 10_000;

  /** A row for each occurrence of a feature: word by word, then the pairs. */
  int[] rows(String text) {
    // Features are hashed in place, in UTF-8, with the spaces around a word standing in for its
    // edge marks.
    byte[] bytes =
        (" " + alphabet.fold(text, MAX_CHARACTERS) + " ").getBytes(StandardCharsets.UTF_8);
    int[] rows = new int[2 * bytes.length];
    int[] pairs = new int[bytes.length / 2];
    int rowCount = 0;
    int pairCount = 0;
    int previousStart = 0;
    int previousEnd = 0;
    CRC32 crc = new CRC32();
    for (int start = 1, end; start < bytes.length; start = end + 1) {
      end = start;
      while (bytes[end] != ' ') {
        end++;
      }
      if (end == start) {
        continue;
      }
      bytes[start - 1] = '#';
      bytes[end] = '#';
      for (int left = start - 1, middle = start; middle < end; ) {
        int right = next(bytes, middle);
        crc.update(bytes, left, next(bytes, right) - left);
        rows[rowCount++] = row(crc);
        left = middle;
        middle = right;
      }
      if (words) {
        bytes[start - 1] = '<';
        bytes[end] = '>';
        crc.update(bytes, start - 1, end - start + 2);
        rows[rowCount++] = row(crc);
        if (previousEnd > 0) {
          bytes[start - 1] = ' ';
          crc.update(bytes, previousStart, previousEnd - previousStart);
          crc.update(bytes, start - 1, end - start + 1);
          pairs[pairCount++] = row(crc);
        }
        previousStart = start;
        previousEnd = end;
      }
    }
    System.arraycopy(pairs, 0, rows, rowCount, pairCount);
    return Arrays.copyOf(rows, rowCount + pairCount);
  }

  private int row(CRC32 crc) {
    int row = Integer.remainderUnsigned((int) crc.getValue(), tableRows);
    crc.reset();
    return row;
  }

  /** Where the code point after the one at {@code at} starts. */
  private static int next(byte[] utf8, int at) {
    do {
      at++;
    } while (at < utf8.length && (utf8[at] & 0xC0) == 0x80);
    return at;
  }
}
