package org.dssm.core.node;

import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.dssm.core.Stats;

/**
 * The hash of each document's key, for the segments that searches have met. Reading a hit's id
 * would cost more than all the rest of reranking. A segment never changes, so its hashes leave only
 * with it.
 */
public final class KeyCache {
  /** Stands for a hash that nobody has read yet. */
  public static final long UNKNOWN = 0;

  private static final long LIMIT = Runtime.getRuntime().maxMemory() / 20;

  /** Reads the hashes of a whole segment. */
  public interface Filler {
    void fill(long[] hashes) throws IOException;
  }

  private record Key(Object segment, String idField) {}

  private record Unfilled(long[] hashes, Filler filler) {}

  private final Map<Key, long[]> segments = new ConcurrentHashMap<>();
  private final AtomicLong bytes = new AtomicLong();
  private final Queue<Unfilled> unfilled = new ConcurrentLinkedQueue<>();
  private final AtomicInteger waiting = new AtomicInteger();
  private final Host host;
  private final Stats stats;

  KeyCache(Host host, Stats stats) {
    this.host = host;
    this.stats = stats;
  }

  /**
   * A segment's hashes, or null if there is no room for them. They are filled in the background,
   * and a search may write those that it needs first.
   *
   * @param onClose is given, once, what must run when the segment closes
   */
  public long[] of(
      Object segment, String idField, int documents, Consumer<Runnable> onClose, Filler filler) {
    return segments.computeIfAbsent(
        new Key(segment, idField),
        key -> {
          long size = (long) Long.BYTES * documents;
          if (bytes.get() + size > LIMIT) {
            return null;
          }
          onClose.accept(() -> drop(key));
          bytes.addAndGet(size);
          long[] hashes = new long[documents];
          fillLater(new Unfilled(hashes, filler));
          return hashes;
        });
  }

  long bytes() {
    return bytes.get();
  }

  private void drop(Key key) {
    bytes.addAndGet(-(long) Long.BYTES * segments.remove(key).length);
  }

  private void fillLater(Unfilled segment) {
    unfilled.add(segment);
    if (waiting.getAndIncrement() == 0) {
      host.schedule(Duration.ZERO, this::fillAll);
    }
  }

  private void fillAll() {
    do {
      Unfilled segment = unfilled.remove();
      try {
        segment.filler.fill(segment.hashes);
      } catch (IOException | RuntimeException e) {
        stats.warn("a segment's keys could not be read, so its searches read their own", e);
      }
    } while (waiting.decrementAndGet() > 0);
  }
}
