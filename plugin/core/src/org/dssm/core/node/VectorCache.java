package org.dssm.plugin;

import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.BiPredicate;
import org.apache.lucene.index.IndexReader;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.util.RamUsageEstimator;
import org.dssm.model.StoredVector;
import org.opensearch.common.settings.Setting;
import org.opensearch.core.common.unit.ByteSizeValue;
import org.opensearch.core.index.Index;

/**
 * The vectors that one node has encoded, within a limit of heap. A segment never changes, so its
 * vectors can't go stale, and they leave with it.
 *
 * <p>Reads take no lock. When the cache is full, a clock hand goes round the pages, and evicts what
 * no search has read since it last passed.
 */
final class VectorCache {
  static final Setting<ByteSizeValue> SIZE =
      Setting.memorySizeSetting(
          "dssm.cache.size", "10%", Setting.Property.NodeScope, Setting.Property.Dynamic);

  /** Stands for a vector that came in {@code _source}, and was found to be of the right text. */
  static final StoredVector STORED_IS_FRESH = new StoredVector(new byte[0], 0, 0);

  /** Stands for a document with no text. It has no cosine. */
  static final StoredVector NO_TEXT = new StoredVector(new byte[0], 0, 0);

  private static final int PAGE = 256;
  private static final long PAGE_BYTES = 64 + PAGE * (long) RamUsageEstimator.NUM_BYTES_OBJECT_REF;
  private static final int MAX_PAGES_SWEPT = 16;

  /** The rest is kept for the documents that searches ask for. */
  private static final double WARMED_SHARE = 0.9;

  private record Key(IndexReader.CacheKey segment, Index index, String field) {}

  final LongAdder hits = new LongAdder();
  final LongAdder misses = new LongAdder();
  private final Map<Key, Segment> segments = new ConcurrentHashMap<>();
  private final Deque<Page> clock = new ArrayDeque<>();
  private volatile long limit;
  private volatile long bytes;
  private long vectors;
  private long evictions;

  /** The segment must stay open for as long as the result is used. */
  Segment of(LeafReader segment, Index index, String field) {
    IndexReader.CacheHelper core = segment.getCoreCacheHelper();
    return segments.computeIfAbsent(
        new Key(core.getKey(), index, field),
        key -> {
          core.addClosedListener(closed -> drop(key));
          return new Segment(segment.maxDoc());
        });
  }

  /** Frees the vectors of every other index and field. */
  void retain(BiPredicate<Index, String> wanted) {
    segments.keySet().stream()
        .filter(key -> !wanted.test(key.index, key.field))
        .forEach(this::drop);
  }

  void resize(ByteSizeValue size) {
    limit = size.getBytes();
    if (bytes > limit) {
      retain((index, field) -> false);
    }
  }

  boolean hasRoomToWarm() {
    return bytes < WARMED_SHARE * limit;
  }

  synchronized Map<String, Object> snapshot() {
    long found = hits.sum();
    long missed = misses.sum();
    return Map.of(
        "size_in_bytes", bytes,
        "limit_in_bytes", limit,
        "vectors", vectors,
        "hits", found,
        "misses", missed,
        "hit_rate", found / (double) Math.max(found + missed, 1),
        "evictions", evictions);
  }

  private synchronized void drop(Key key) {
    Segment segment = segments.remove(key);
    if (segment == null) {
      return;
    }
    segment.dropped = true;
    clock.removeIf(page -> page.segment == segment && page.sweep(true));
  }

  private boolean makeRoom(long needed) {
    for (int swept = 0; bytes + needed > limit && swept < MAX_PAGES_SWEPT; swept++) {
      Page page = clock.pollFirst();
      if (page == null) {
        break;
      }
      long before = vectors;
      if (!page.sweep(false)) {
        clock.addLast(page);
      }
      evictions += before - vectors;
    }
    return bytes + needed <= limit;
  }

  /** The vectors of one segment, by one tower. */
  final class Segment {
    private final AtomicReferenceArray<Page> pages;
    private boolean dropped;

    /** The first document that the warmer hasn't seen. */
    volatile int warmedUpTo;

    private Segment(int documents) {
      pages = new AtomicReferenceArray<>(documents / PAGE + 1);
    }

    /** Null if nothing is known of the document. */
    StoredVector get(int doc) {
      Page page = pages.get(doc / PAGE);
      return page == null ? null : page.get(doc % PAGE);
    }

    /** It is left out if no room can be made quickly. */
    void put(int doc, StoredVector vector) {
      byte[] entry = entryFor(vector);
      synchronized (VectorCache.this) {
        if (dropped || !makeRoom(sizeOf(entry) + PAGE_BYTES)) {
          return;
        }
        Page page = pages.get(doc / PAGE);
        if (page == null) {
          page = new Page(this, doc / PAGE);
          pages.set(page.number, page);
          clock.addLast(page);
          bytes += PAGE_BYTES;
        }
        if (page.entries.compareAndSet(doc % PAGE, null, entry) && entry.length > 0) {
          bytes += sizeOf(entry);
          vectors++;
        }
      }
    }
  }

  /** An entry is a stand-in's empty array; or a vector, and a last byte that a read sets. */
  private final class Page {
    final Segment segment;
    final int number;
    final AtomicReferenceArray<byte[]> entries = new AtomicReferenceArray<>(PAGE);

    /** Like an entry's last byte, it is written with no lock: a lost write costs one miss. */
    private boolean wasRead;

    Page(Segment segment, int number) {
      this.segment = segment;
      this.number = number;
    }

    StoredVector get(int slot) {
      byte[] entry = entries.get(slot);
      if (entry == null) {
        return null;
      }
      if (entry.length == 0) {
        wasRead = true;
        return entry == NO_TEXT.bytes() ? NO_TEXT : STORED_IS_FRESH;
      }
      if (entry[entry.length - 1] == 0) {
        entry[entry.length - 1] = 1;
      }
      return new StoredVector(entry, 0, entry.length - 1);
    }

    /** Evicts what wasn't read, or everything. Returns whether the page itself has gone. */
    boolean sweep(boolean everything) {
      boolean needed = wasRead && !everything;
      wasRead = false;
      for (int slot = 0; slot < PAGE; slot++) {
        byte[] entry = entries.get(slot);
        if (entry == null || entry.length == 0) {
          continue;
        }
        if (everything || entry[entry.length - 1] == 0) {
          entries.set(slot, null);
          bytes -= sizeOf(entry);
          vectors--;
        } else {
          entry[entry.length - 1] = 0;
          needed = true;
        }
      }
      if (!needed) {
        segment.pages.set(number, null);
        bytes -= PAGE_BYTES;
      }
      return !needed;
    }
  }

  private static byte[] entryFor(StoredVector vector) {
    if (vector.length() == 0) {
      return vector.bytes();
    }
    byte[] entry =
        Arrays.copyOfRange(vector.bytes(), vector.offset(), vector.offset() + vector.length() + 1);
    entry[vector.length()] = 0;
    return entry;
  }

  private static long sizeOf(byte[] entry) {
    return entry.length == 0 ? 0 : RamUsageEstimator.sizeOf(entry);
  }
}
