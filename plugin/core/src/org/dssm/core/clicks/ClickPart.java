package org.dssm.core.clicks;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** A click table's base, or a delta, read in place. The twin of clicks/part.py. */
public final class ClickPart {
  public static final int SPEEDS = 3;

  private static final int HEADER_BYTES = 24;
  private static final int COUNT_BYTES = Character.BYTES * SPEEDS;

  final QueryIndex queries;

  private final ByteBuffer content;
  private final int pairs;
  private final SortedHashes rows;
  private final SortedHashes popular;

  // Where each column starts. The rows' hashes come first.
  private final int documents;
  private final int keyStarts;
  private final int counts;
  private final int popularCounts;
  private final int keys;

  public ClickPart(byte[] bytes) {
    content = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    pairs = content.getInt(0);
    int popularSize = content.getInt(4);
    int keyCount = content.getInt(8);
    int queryCount = content.getInt(12);
    int trigramCount = content.getInt(16);
    long leastBytes = HEADER_BYTES + 18L * pairs + 14L * popularSize + 4L * (keyCount + 1L);
    leastBytes += 10L * queryCount + 6L * trigramCount;
    boolean isNegative = (pairs | popularSize | keyCount | queryCount | trigramCount) < 0;
    if (isNegative || leastBytes > bytes.length) {
      throw new IllegalArgumentException("a part of the clicks is shorter than its header says");
    }

    int popularHashes = HEADER_BYTES + Long.BYTES * pairs;
    int queryHashes = popularHashes + Long.BYTES * popularSize;
    documents = queryHashes + Long.BYTES * queryCount;
    keyStarts = documents + Integer.BYTES * pairs;
    int trigrams = keyStarts + Integer.BYTES * (keyCount + 1);
    counts = trigrams + Integer.BYTES * trigramCount;
    popularCounts = counts + COUNT_BYTES * pairs;
    int owners = popularCounts + COUNT_BYTES * popularSize;
    int sizes = owners + Character.BYTES * trigramCount;
    keys = sizes + Character.BYTES * queryCount;

    rows = new SortedHashes(pairs, this::rowOf);
    popular = new SortedHashes(popularSize, at -> content.getLong(popularHashes + Long.BYTES * at));
    queries =
        new QueryIndex(
            between(queryHashes, documents).asLongBuffer(),
            between(trigrams, counts).asIntBuffer(),
            between(owners, sizes).asCharBuffer(),
            between(sizes, keys).asCharBuffer());
  }

  /** How much heap it takes. */
  public long bytes() {
    return content.capacity() + rows.bytes() + popular.bytes();
  }

  /** A row's clicks by key, at each speed. Null if this part says nothing of it. */
  Map<String, float[]> row(long row) {
    int first = rows.find(row);
    if (first < 0) {
      return null;
    }
    Map<String, float[]> clicks = new HashMap<>();
    for (int pair = first; pair < pairs && rowOf(pair) == row; pair++) {
      int at = counts + COUNT_BYTES * pair;
      if (count(at, 0) > 0) {
        String key = key(content.getInt(documents + Integer.BYTES * pair));
        clicks.put(key, new float[] {count(at, 0), count(at, 1), count(at, 2)});
      }
    }
    return clicks;
  }

  /**
   * The clicks under this hash of a document in a context, with a weight for each speed. Below 0 if
   * it says nothing of it.
   */
  double popularCount(long hash, double[] weights) {
    int position = popular.find(hash);
    if (position < 0) {
      return -1;
    }
    double sum = 0;
    for (int speed = 0; speed < SPEEDS; speed++) {
      sum += weights[speed] * count(popularCounts + COUNT_BYTES * position, speed);
    }
    return sum;
  }

  /** Each count is the upper half of a float. */
  private float count(int first, int speed) {
    return Float.intBitsToFloat(content.getChar(first + Character.BYTES * speed) << Character.SIZE);
  }

  private ByteBuffer between(int start, int end) {
    return content.slice(start, end - start).order(ByteOrder.LITTLE_ENDIAN);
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
