package org.dssm.core.clicks;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** A click table's base, or a delta, read in place. The twin of clicks/part.py. */
public final class ClickPart {
  private static final int HEADER_BYTES = 16;

  private final ByteBuffer content;
  private final int pairs;
  private final SortedHashes rows;
  private final SortedHashes popular;

  // Where each column starts. The rows' hashes come first.
  private final int documents;
  private final int counts;
  private final int popularCounts;
  private final int keyStarts;
  private final int keys;

  public ClickPart(byte[] bytes) {
    content = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    pairs = content.getInt(0);
    int popularSize = content.getInt(4);
    int keyCount = content.getInt(8);
    long leastBytes = HEADER_BYTES + 16L * pairs + 12L * popularSize + 4L * (keyCount + 1L);
    if (pairs < 0 || popularSize < 0 || keyCount < 0 || leastBytes > bytes.length) {
      throw new IllegalArgumentException("a part of the clicks is shorter than its header says");
    }

    int popularHashes = HEADER_BYTES + Long.BYTES * pairs;
    documents = popularHashes + Long.BYTES * popularSize;
    counts = documents + Integer.BYTES * pairs;
    popularCounts = counts + Float.BYTES * pairs;
    keyStarts = popularCounts + Float.BYTES * popularSize;
    keys = keyStarts + Integer.BYTES * (keyCount + 1);
    rows = new SortedHashes(pairs, this::rowOf);
    popular = new SortedHashes(popularSize, at -> content.getLong(popularHashes + Long.BYTES * at));
  }

  /** How much heap it takes. */
  public long bytes() {
    return content.capacity() + rows.bytes() + popular.bytes();
  }

  /** A row's clicks by key, each times {@code scale}. Null if this part says nothing of it. */
  Map<String, Double> row(long row, double scale) {
    int first = rows.find(row);
    if (first < 0) {
      return null;
    }

    Map<String, Double> clicks = new HashMap<>();
    for (int pair = first; pair < pairs && rowOf(pair) == row; pair++) {
      float count = content.getFloat(counts + Float.BYTES * pair);
      if (count > 0) {
        clicks.put(key(content.getInt(documents + Integer.BYTES * pair)), scale * count);
      }
    }
    return clicks;
  }

  /** The clicks under this hash of a document in a context. Below 0 if it says nothing of it. */
  float popularCount(long hash) {
    int position = popular.find(hash);
    return position < 0 ? -1 : content.getFloat(popularCounts + Float.BYTES * position);
  }

  private long rowOf(int pair) {
    return content.getLong(HEADER_BYTES + Long.BYTES * pair);
  }

  private String key(int document) {
    int start = content.getInt(keyStarts + Integer.BYTES * document);
    int end = content.getInt(keyStarts + Integer.BYTES * (document + 1));
    return new String(content.array(), keys + start, end - start, StandardCharsets.UTF_8);
  }
}
