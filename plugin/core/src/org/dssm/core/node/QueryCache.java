package org.dssm.core.node;

import java.util.IdentityHashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.dssm.core.model.EncodedQuery;

/**
 * What a node has worked out for recent queries, since a few queries are most of the searches. A
 * key names all that its result depends on, so nothing here goes stale. When the cache is full, it
 * forgets what has gone longest unused.
 */
public final class QueryCache {
  /** Of the limit on cached vectors. */
  static final double SHARE = 0.2;

  private static final int BYTES_OF_AN_ENTRY = 400;
  private static final int BYTES_OF_A_SEGMENT = 96;

  /**
   * Some documents of one segment, in order, with a number for each.
   *
   * @param liveDocuments how many the segment had when they were found
   */
  public record Result(int[] docs, float[] values, int liveDocuments) {}

  private record Text(String model, String table, String context, String text) {}

  private record BySegment(Map<Object, Result> results) {}

  private record Entry(Object value, long bytes) {}

  private final Map<Object, Entry> entries = new LinkedHashMap<>(16, 0.75f, true);
  private long limit;
  private long bytes;

  /** A text as this model encodes it, under this version of a click table. */
  public EncodedQuery encoded(
      String model, String table, String context, String text, Supplier<EncodedQuery> encode) {
    Text key = new Text(model, table, context, text);
    if (get(key) instanceof EncodedQuery known) {
      return known;
    }
    EncodedQuery query = encode.get();
    if (query != null) {
      put(key, query, query.bytes() + bytesOf(text) + bytesOf(context));
    }
    return query;
  }

  /** One search's use of the results that a key has in a shard's segments. For one thread. */
  public final class Visit {
    private final Object key;
    private final long keyBytes;
    private final Map<Object, Result> before;
    private final Map<Object, Result> after = new IdentityHashMap<>();
    private boolean hasNews;

    /** The key holds on to the query, and to its context if that isn't null. */
    public Visit(Object key, EncodedQuery query, String context) {
      this.key = key;
      keyBytes = query.bytes() + bytesOf(context);
      before = QueryCache.this.get(key) instanceof BySegment kept ? kept.results : Map.of();
    }

    /** Null if there is none. Any object may stand for a segment. */
    public Result get(Object segment) {
      Result result = before.get(segment);
      if (result != null) {
        after.put(segment, result);
      }
      return result;
    }

    public void put(Object segment, Result result) {
      after.put(segment, result);
      hasNews = true;
    }

    /** A segment that wasn't visited is forgotten. It has most likely been merged away. */
    public void save() {
      if (hasNews) {
        long size = keyBytes;
        for (Result result : after.values()) {
          size += BYTES_OF_A_SEGMENT + (long) (Integer.BYTES + Float.BYTES) * result.docs.length;
        }
        QueryCache.this.put(key, new BySegment(after), size);
      }
    }
  }

  private static long bytesOf(String text) {
    return text == null ? 0 : (long) Character.BYTES * text.length();
  }

  synchronized void resize(long limitBytes) {
    limit = limitBytes;
    evictDownTo(limit);
  }

  synchronized void clear() {
    evictDownTo(0);
  }

  synchronized long bytes() {
    return bytes;
  }

  private synchronized Object get(Object key) {
    Entry entry = entries.get(key);
    return entry == null ? null : entry.value;
  }

  /** One that would crowd many others out is not kept. */
  private synchronized void put(Object key, Object value, long size) {
    Entry entry = new Entry(value, BYTES_OF_AN_ENTRY + size);
    if (entry.bytes <= limit / 10) {
      Entry replaced = entries.put(key, entry);
      bytes += entry.bytes - (replaced == null ? 0 : replaced.bytes);
      evictDownTo(limit);
    }
  }

  private void evictDownTo(long most) {
    for (Iterator<Entry> oldest = entries.values().iterator(); bytes > most; oldest.remove()) {
      bytes -= oldest.next().bytes;
    }
  }
}
