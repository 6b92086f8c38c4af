package org.dssm.core.model;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** What users clicked, read in place from a bundle's clicks.bin. The twin of click_memory.py. */
final class ClickMemory {
  private static final int HEADER_BYTES = 16;
  private static final int KEY_BITS = 30;
  private static final int BUCKET_BITS = 13;
  private static final float CLICK_LEVELS = (1 << 15) - 1;
  private static final float POPULARITY_LEVELS = 56;

  static final ClickMemory EMPTY = new ClickMemory(new byte[HEADER_BYTES + Integer.BYTES]);

  private final ByteBuffer content;
  private final int pairs;

  /** For each value of a key's first bits, the first popular document that has it or more. */
  private final int[] buckets = new int[(1 << BUCKET_BITS) + 1];

  // Where each column starts. The queries' keys come first.
  private final int documents;
  private final int levels;
  private final int idStarts;
  private final int popularKeys;
  private final int popularLevels;
  private final int ids;

  ClickMemory(byte[] bytes) {
    content = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    pairs = content.getInt(0);
    int idCount = content.getInt(4);
    int popular = content.getInt(8);
    long leastBytes = HEADER_BYTES + 14L * pairs + 4L * (idCount + 1L) + 5L * popular;
    if (pairs < 0 || idCount < 0 || popular < 0 || leastBytes > bytes.length) {
      throw new IllegalArgumentException("clicks.bin is shorter than its header says");
    }
    documents = HEADER_BYTES + Long.BYTES * pairs;
    levels = documents + Integer.BYTES * pairs;
    idStarts = levels + Short.BYTES * pairs;
    popularKeys = idStarts + Integer.BYTES * (idCount + 1);
    popularLevels = popularKeys + Integer.BYTES * popular;
    ids = popularLevels + popular;
    for (int bucket = 0, first = 0; bucket < buckets.length; bucket++) {
      while (first < popular && bucketOf(popularKey(first)) < bucket) {
        first++;
      }
      buckets[bucket] = first;
    }
  }

  /**
   * The documents that were chosen for a query, best first. {@code words} are those of its text.
   */
  List<EncodedQuery.Clicked> clicked(String text, List<String> words) {
    if (pairs == 0) {
      return List.of();
    }
    long key = queryKey(text, words);
    List<EncodedQuery.Clicked> clicked = new ArrayList<>();
    for (int pair = firstPair(key); pair < pairs && queryOf(pair) == key; pair++) {
      String id = id(content.getInt(documents + Integer.BYTES * pair));
      float signal = content.getChar(levels + Short.BYTES * pair) / CLICK_LEVELS;
      clicked.add(new EncodedQuery.Clicked(id, signal));
    }
    return clicked;
  }

  /** From 0 to 1. */
  float popularity(int documentKey) {
    int bucket = bucketOf(documentKey);
    for (int document = buckets[bucket]; document < buckets[bucket + 1]; document++) {
      if (popularKey(document) == documentKey) {
        return content.get(popularLevels + document) / POPULARITY_LEVELS;
      }
    }
    return 0;
  }

  private int popularKey(int document) {
    return content.getInt(popularKeys + Integer.BYTES * document);
  }

  private static int bucketOf(int key) {
    return key << (Integer.SIZE - KEY_BITS) >>> (Integer.SIZE - BUCKET_BITS);
  }

  private static long queryKey(String text, List<String> words) {
    StringBuilder folded = new StringBuilder(String.join(" ", words));
    text.codePoints()
        .limit(Model.MAX_CHARACTERS)
        .filter(code -> code == '+' || code == '#')
        .forEach(folded::appendCodePoint);
    byte[] hash = StoredVector.sha256(folded.toString().getBytes(StandardCharsets.UTF_8));
    return ByteBuffer.wrap(hash).order(ByteOrder.LITTLE_ENDIAN).getLong();
  }

  /** The first pair whose query's key is not below this one. */
  private int firstPair(long key) {
    int low = 0;
    int high = pairs;
    while (low < high) {
      int middle = (low + high) >>> 1;
      if (queryOf(middle) < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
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
