package org.dssm.core;

import java.util.EnumMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;

/** One node's counters since it started, and its warnings. */
public final class Stats {
  private static final long QUIET_NANOS = TimeUnit.MINUTES.toNanos(1);

  public final LongAdder reranked = new LongAdder();
  public final LongAdder expanded = new LongAdder();
  public final LongAdder rescued = new LongAdder();
  public final LongAdder rescueErrors = new LongAdder();
  public final LongAdder scoredHits = new LongAdder();
  public final LongAdder reusedHits = new LongAdder();
  public final LongAdder missingVectors = new LongAdder();
  public final LongAdder overBudget = new LongAdder();
  public final LongAdder restrictedHits = new LongAdder();
  public final LongAdder shardErrors = new LongAdder();
  public final LongAdder embedded = new LongAdder();
  public final LongAdder notEmbedded = new LongAdder();
  public final LongAdder planNanos = new LongAdder();
  public final LongAdder rescoreNanos = new LongAdder();
  public final LongAdder embedNanos = new LongAdder();
  public final Traffic traffic = new Traffic();
  private final Map<Skip, LongAdder> skipped = new EnumMap<>(Skip.class);
  private final Map<String, Long> lastWarned = new ConcurrentHashMap<>();
  private final Log log;

  public Stats(Log log) {
    this.log = log;
    for (Skip reason : Skip.values()) {
      skipped.put(reason, new LongAdder());
    }
  }

  public void skip(Skip reason) {
    skipped.get(reason).increment();
  }

  /** Logs each fixed {@code message} about once a minute at most, however heavy the traffic. */
  public void warn(String message, Exception cause) {
    long now = System.nanoTime();
    Long last = lastWarned.get(message);
    if (last == null || now - last > QUIET_NANOS) {
      lastWarned.put(message, now);
      log.warn(message, cause);
    }
  }

  public Map<String, Object> snapshot() {
    Map<String, Object> reasons = new TreeMap<>();
    skipped.forEach((reason, count) -> reasons.put(reason.label(), count.sum()));
    Map<String, Object> counters = new TreeMap<>();
    counters.put("reranked", reranked.sum());
    counters.put("expanded", expanded.sum());
    counters.put("rescued", rescued.sum());
    counters.put("rescue_errors", rescueErrors.sum());
    counters.put("skipped", reasons);
    counters.put("scored_hits", scoredHits.sum());
    counters.put("reused_hits", reusedHits.sum());
    counters.put("missing_vectors", missingVectors.sum());
    counters.put("over_budget", overBudget.sum());
    counters.put("restricted_hits", restrictedHits.sum());
    counters.put("shard_errors", shardErrors.sum());
    counters.put("embedded", embedded.sum());
    counters.put("not_embedded", notEmbedded.sum());
    counters.put("query_time_in_nanos", planNanos.sum());
    counters.put("rescore_time_in_nanos", rescoreNanos.sum());
    counters.put("embed_time_in_nanos", embedNanos.sum());
    counters.put("traffic", traffic.snapshot());
    return counters;
  }
}
