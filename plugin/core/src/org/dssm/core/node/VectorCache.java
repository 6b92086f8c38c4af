package org.dssm.core.node;

import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.BiPredicate;
import java.util.function.Consumer;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.model.Sketch;
import org.dssm.core.model.StoredVector;

/**
 * The vectors that one node has encoded, within a limit of heap. A segment never changes, so its
 * vectors can't go stale, and they leave with it.
 *
 * <p>Reads take no lock. When the cache is full, a clock hand goes round the pages, and evicts what
 * no search has read since it last passed.
 */
public final class VectorCache {
  public static final String SIZE_SETTING = "dssm.cache.size";
  public static final String DEFAULT_SIZE = "10%";

  /** Stands for a vector that came in {@code _source}, and was found to be of the right text. */
  public static final StoredVector STORED_IS_FRESH = new StoredVector(new byte[0], 0, 0);

  /** Stands for a document with no text. It has no cosine. */
  public static final StoredVector NO_TEXT = new StoredVector(new byte[0], 0, 0);

  private static final int PAGE = 256;
  private static final int MAX_PAGES_SWEPT = 16;

  /** The rest is kept for the documents that searches ask for. */
  private static final double WARMED_SHARE = 0.9;

  /** Names the vectors of one tower in one segment, for which any object may stand. */
  public record Key(Object segment, IndexId index, String field) {}

  public final LongAdder hits = new LongAdder();
  public final LongAdder misses = new LongAdder();
  private final HeapLayout heap;
  private final long pageBytes;
  private final Map<Key, Segment> segments = new ConcurrentHashMap<>();
  private final Deque<Page> clock = new ArrayDeque<>();
  private volatile long limit;
  private volatile long bytes;
  private long vectors;
  private long evictions;

  VectorCache(HeapLayout heap) {
    this.heap = heap;
    pageBytes = 64 + PAGE * (long) heap.referenceBytes();
  }

  /**
   * The cached vectors of a segment, which must stay open for as long as the result is used.
   *
   * @param onClose is given, once, what must run when the segment closes
   */
  public Segment of(Key key, int documents, Consumer<Runnable> onClose) {
    return segments.computeIfAbsent(
        key,
        absent -> {
          onClose.accept(() -> drop(key));
          return new Segment(documents);
        });
  }

  /** Frees the vectors of every other index and field. */
  void retain(BiPredicate<IndexId, String> wanted) {
    segments.keySet().stream()
        .filter(key -> !wanted.test(key.index, key.field))
        .forEach(this::drop);
  }

  /** Sets the limit. A cache that is already over it starts afresh. */
  void resize(long limitBytes) {
    limit = limitBytes;
    if (bytes > limit) {
      retain((index, field) -> false);
    }
  }

  public boolean hasRoomToWarm() {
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
    bytes -= segment.sketches == null ? 0 : segment.sketchBytes;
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
  public final class Segment {
    private final AtomicReferenceArray<Page> pages;
    private final int documents;
    private final long sketchBytes;
    private volatile long[] sketches;
    private boolean dropped;

    /** The first document that the warmer hasn't seen. */
    public volatile int warmedUpTo;

    private Segment(int documents) {
      pages = new AtomicReferenceArray<>(documents / PAGE + 1);
      this.documents = documents;
      sketchBytes = (long) Long.BYTES * Sketch.LONGS * documents;
    }

    /**
     * The {@link Sketch} of each document before {@link #warmedUpTo}, or null if there are none.
     */
    public long[] sketches() {
      return sketches;
    }

    /** Makes room for the sketches, if there is any. They stay for as long as the segment does. */
    public void reserveSketches() {
      synchronized (VectorCache.this) {
        if (sketches == null && !dropped && bytes + sketchBytes <= limit) {
          sketches = new long[Sketch.LONGS * documents];
          bytes += sketchBytes;
        }
      }
    }

    /** Null if nothing is known of the document. */
    public StoredVector get(int doc) {
      Page page = pages.get(doc / PAGE);
      return page == null ? null : page.get(doc % PAGE);
    }

    /** It is left out if no room can be made quickly. */
    public void put(int doc, StoredVector vector) {
      byte[] entry = entryFor(vector);
      synchronized (VectorCache.this) {
        if (dropped || !makeRoom(sizeOf(entry) + pageBytes)) {
          return;
        }
        Page page = pages.get(doc / PAGE);
        if (page == null) {
          page = new Page(this, doc / PAGE);
          pages.set(page.number, page);
          clock.addLast(page);
          bytes += pageBytes;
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
        bytes -= pageBytes;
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

  private long sizeOf(byte[] entry) {
    return entry.length == 0 ? 0 : heap.sizeOf(entry);
  }
}
