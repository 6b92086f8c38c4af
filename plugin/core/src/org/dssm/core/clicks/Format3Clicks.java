package org.dssm.core.clicks;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** The clicks.bin of a bundle of format 3, read in place. The twin of clicks/format_3.py. */
public final class Format3Clicks implements Clicks {
  private static final int HEADER_BYTES = 16;
  private static final int UNUSED_BITS = Long.SIZE - 30;
  private static final float CLICK_LEVELS = (1 << 15) - 1;
  private static final float POPULARITY_LEVELS = 56;

  private final ByteBuffer content;
  private final int pairs;
  private final SortedHashes queries;
  private final SortedHashes popular;

  // Where each column starts. The queries' hashes come first.
  private final int documents;
  private final int levels;
  private final int idStarts;
  private final int popularLevels;
  private final int ids;

  public Format3Clicks(byte[] bytes) {
    content = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    pairs = content.getInt(0);
    int idCount = content.getInt(4);
    int popularSize = content.getInt(8);
    long leastBytes = HEADER_BYTES + 14L * pairs + 4L * (idCount + 1L) + 5L * popularSize;
    if (pairs < 0 || idCount < 0 || popularSize < 0 || leastBytes > bytes.length) {
      throw new IllegalArgumentException("clicks.bin is shorter than its header says");
    }

    documents = HEADER_BYTES + Long.BYTES * pairs;
    levels = documents + Integer.BYTES * pairs;
    idStarts = levels + Short.BYTES * pairs;
    int popularKeys = idStarts + Integer.BYTES * (idCount + 1);
    popularLevels = popularKeys + Integer.BYTES * popularSize;
    ids = popularLevels + popularSize;
    queries = new SortedHashes(pairs, this::queryOf);
    popular =
        new SortedHashes(
            popularSize, at -> spread(content.getInt(popularKeys + Integer.BYTES * at)));
  }

  @Override
  public String idField() {
    return null;
  }

  @Override
  public List<Clicked> clicked(long query, String context) {
    List<Clicked> clicked = new ArrayList<>();
    for (int pair = queries.find(query);
        pair >= 0 && pair < pairs && queryOf(pair) == query;
        pair++) {
      String id = id(content.getInt(documents + Integer.BYTES * pair));
      clicked.add(new Clicked(id, content.getChar(levels + Short.BYTES * pair) / CLICK_LEVELS));
    }
    return clicked;
  }

  @Override
  public Popularity popularity(String context) {
    return document -> {
      int position = popular.find(spread(document >>> UNUSED_BITS));
      return position < 0 ? 0 : content.get(popularLevels + position) / POPULARITY_LEVELS;
    };
  }

  /** Spreads the first 30 bits of a document's hash over all longs, in the same order. */
  private static long spread(long key) {
    return key << UNUSED_BITS ^ Long.MIN_VALUE;
  }

  private long queryOf(int pair) {
    return content.getLong(HEADER_BYTES + Long.BYTES * pair);
  }

  private String id(int document) {
    int start = content.getInt(idStarts + Integer.BYTES * document);
    int end = content.getInt(idStarts + Integer.BYTES * (document + 1));
    return new String(content.array(), ids + start, end - start, StandardCharsets.UTF_8);
  }
}
