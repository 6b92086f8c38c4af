package org.dssm.core.clicks;

import java.nio.CharBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Finds the logged queries that are spelt most like a text, or that complete it. The twin of
 * clicks/similar.py, which describes each column.
 */
record QueryIndex(LongBuffer hashes, IntBuffer trigrams, CharBuffer owners, CharBuffer sizes) {
  static final int MOST_SIMILAR = 5;

  private static final double LEAST_SIMILARITY = 0.5;
  private static final double OF_A_COMPLETION = 0.8;
  private static final int PROBES = 3;
  private static final int PROBE_BITS = 15;

  /** A text's different trigrams, with the one that ends it apart. That is -1 if it is a repeat. */
  record Text(int[] opening, int ending) {
    static Text of(int[] probes, long tenant) {
      int own = (int) tenant & (1 << 2 * PROBE_BITS) - 1;
      int[] all = new int[probes.length / PROBES];
      Arrays.setAll(all, at -> (probes[PROBES * at] << PROBE_BITS | probes[PROBES * at + 1]) ^ own);
      int[] opening = Arrays.stream(all, 0, all.length - 1).sorted().distinct().toArray();
      int ending = all[all.length - 1];
      return new Text(opening, Arrays.binarySearch(opening, ending) < 0 ? ending : -1);
    }

    int size() {
      return opening.length + (ending < 0 ? 0 : 1);
    }
  }

  record Similar(long hash, double similarity) {}

  /** The most similar queries, {@code but} for one. Of equals, the most clicked win. */
  List<Similar> nearest(Text text, long but) {
    // Each shared trigram of the opening adds 2, and the ending 1. A query has at most 128.
    byte[] marks = new byte[hashes.limit()];
    for (int trigram : text.opening) {
      mark(marks, trigram, 2);
    }
    mark(marks, text.ending, 1);

    int completed = Math.max(text.opening.length, 1);
    List<Similar> best = new ArrayList<>();
    double least = LEAST_SIMILARITY;
    int query = next(marks, 0, leastMark(text, least));
    for (; query < marks.length; query = next(marks, query + 1, leastMark(text, least))) {
      int mark = marks[query] & 0xFF;
      double cosine = (mark + 1) / 2 / Math.sqrt(text.size() * (double) sizes.get(query));
      double similarity = Math.max(cosine, mark / 2 == completed ? OF_A_COMPLETION : 0);
      if (similarity >= least && hashes.get(query) != but) {
        offer(best, new Similar(hashes.get(query), similarity));
        least = best.size() < MOST_SIMILAR ? least : best.get(MOST_SIMILAR - 1).similarity;
      }
    }
    return best;
  }

  /** A query with a lower mark shares too few trigrams to be this similar, even by completing. */
  private static int leastMark(Text text, double similarity) {
    int shared = (int) Math.min(similarity * similarity * text.size(), text.opening.length);
    return Math.max(2 * shared - 1, 1);
  }

  private static int next(byte[] marks, int from, int leastMark) {
    for (int query = from; query < marks.length; query++) {
      if ((marks[query] & 0xFF) >= leastMark) {
        return query;
      }
    }
    return marks.length;
  }

  private static void offer(List<Similar> best, Similar found) {
    int place = best.size();
    while (place > 0 && best.get(place - 1).similarity < found.similarity) {
      place--;
    }
    best.add(place, found);
    if (best.size() > MOST_SIMILAR) {
      best.remove(MOST_SIMILAR);
    }
  }

  private void mark(byte[] marks, int trigram, int amount) {
    int first = firstFrom(trigram);
    int end = firstFrom(trigram + 1);
    for (int at = first; at < end; at++) {
      marks[owners.get(at)] += (byte) amount;
    }
  }

  private int firstFrom(int trigram) {
    int low = 0;
    for (int high = trigrams.limit(); low < high; ) {
      int middle = (low + high) >>> 1;
      if (trigrams.get(middle) < trigram) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
}
