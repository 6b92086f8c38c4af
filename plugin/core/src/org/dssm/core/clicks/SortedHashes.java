package org.dssm.core.clicks;

import java.util.function.IntToLongFunction;

/** Finds a hash in a sorted column, in a time that doesn't grow with it. */
final class SortedHashes {
  private static final int MAX_BUCKET_BITS = 21;

  private final IntToLongFunction column;
  private final int shift;

  /** For each value of a hash's first bits, the first position that has it or more. */
  private final int[] buckets;

  SortedHashes(int size, IntToLongFunction column) {
    this.column = column;
    int bits = Math.min(Integer.SIZE - Integer.numberOfLeadingZeros(size | 1), MAX_BUCKET_BITS);
    shift = Long.SIZE - bits;
    buckets = new int[(1 << bits) + 1];
    for (int bucket = 0, first = 0; bucket < buckets.length; bucket++) {
      while (first < size && bucketOf(column.applyAsLong(first)) < bucket) {
        first++;
      }
      buckets[bucket] = first;
    }
  }

  /** The first position that has this hash, or -1. */
  int find(long hash) {
    int bucket = bucketOf(hash);
    for (int position = buckets[bucket]; position < buckets[bucket + 1]; position++) {
      if (column.applyAsLong(position) == hash) {
        return position;
      }
    }
    return -1;
  }

  long bytes() {
    return (long) Integer.BYTES * buckets.length;
  }

  private int bucketOf(long hash) {
    return (int) ((hash ^ Long.MIN_VALUE) >>> shift);
  }
}
