package org.dssm.core.model;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.zip.CRC32;
import org.dssm.core.Json;

/** Folded text to the rows of a tower's first layer. The twin of word_hashing.py. */
record WordHashing(Alphabet alphabet, int tableRows, boolean words, String input) {
  private static final int MAX_WORDS = 100;
  private static final int PROJECTIONS = 8;
  private static final List<String> INPUTS = List.of("trigrams", "words", "projection");

  static WordHashing of(Json featuriser, Alphabet alphabet) {
    Json listed = featuriser.get("input");
    String input = listed.isNull() ? "trigrams" : listed.string();
    listed.require(INPUTS.contains(input), "one of " + INPUTS);
    int rows = featuriser.get("rows").integer(1, Model.MAX_BYTES);
    return new WordHashing(alphabet, rows, featuriser.get("words").bool(), input);
  }

  List<int[]> rowsByWord(String folded) {
    return Arrays.stream(folded.split(" "))
        .filter(word -> !word.isEmpty())
        .limit(MAX_WORDS)
        .map(this::rows)
        .toList();
  }

  /** A row for each occurrence of a feature: word by word, then the pairs. */
  int[] rows(String folded) {
    // Features are hashed in place, in UTF-8, with the spaces around a word standing in for its
    // edge marks.
    byte[] bytes = (" " + folded + " ").getBytes(StandardCharsets.UTF_8);
    boolean trigrams = input.equals("trigrams");
    boolean whole = words || input.equals("words");
    int projections = input.equals("projection") ? PROJECTIONS : 0;
    int[] rows = new int[(2 + projections / 2) * bytes.length];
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
      for (int left = start - 1, middle = start; trigrams && middle < end; ) {
        int right = next(bytes, middle);
        crc.update(bytes, left, next(bytes, right) - left);
        rows[rowCount++] = row(crc);
        left = middle;
        middle = right;
      }
      bytes[start - 1] = '<';
      bytes[end] = '>';
      for (int number = 0; number < projections; number++) {
        crc.update('0' + number);
        crc.update(bytes, start - 1, end - start + 2);
        rows[rowCount++] = row(crc);
      }
      if (whole) {
        crc.update(bytes, start - 1, end - start + 2);
        rows[rowCount++] = row(crc);
      }
      if (words) {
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
