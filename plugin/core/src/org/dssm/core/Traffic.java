package org.dssm.core;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.BiPredicate;
import java.util.stream.IntStream;

/** Counts users' searches for each deployment and model. The twin of backends/traffic.py. */
public final class Traffic {
  /** Stands for the model where there is none. */
  public static final String BM25 = "bm25";

  private static final double[] BUCKET_SECONDS = {
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30
  };

  private record Key(String deployment, String model) {}

  /** Those of one deployment and model. */
  public static final class Counts {
    private final Map<String, LongAdder> outcomes = new ConcurrentHashMap<>();
    private final LongAdder unseen = new LongAdder();
    private final LongAdder empty = new LongAdder();
    private final LongAdder nanos = new LongAdder();
    private final AtomicLongArray buckets = new AtomicLongArray(BUCKET_SECONDS.length + 1);

    /** A query is unseen if the model remembers no click for it. */
    public void reranked(boolean isUnseen) {
      add("reranked");
      unseen.add(isUnseen ? 1 : 0);
    }

    public void skipped(Skip reason) {
      add(reason.label());
    }

    public void answered(long tookNanos, boolean foundNothing) {
      int found = Arrays.binarySearch(BUCKET_SECONDS, tookNanos / 1e9);
      buckets.incrementAndGet(found < 0 ? -found - 1 : found);
      nanos.add(tookNanos);
      empty.add(foundNothing ? 1 : 0);
    }

    private void add(String outcome) {
      outcomes.computeIfAbsent(outcome, first -> new LongAdder()).increment();
    }

    private Map<String, Object> snapshot(Key key) {
      Map<String, Object> byOutcome = new TreeMap<>();
      outcomes.forEach((outcome, count) -> byOutcome.put(outcome, count.sum()));
      return Map.of(
          "deployment",
          key.deployment,
          "model",
          key.model,
          "outcomes",
          byOutcome,
          "unseen",
          unseen.sum(),
          "empty",
          empty.sum(),
          "seconds",
          nanos.sum() / 1e9,
          "buckets",
          IntStream.range(0, buckets.length()).mapToObj(buckets::get).toList());
    }
  }

  private final Map<Key, Counts> byKey = new ConcurrentHashMap<>();

  /** With no {@code model}, searches get BM25. */
  public Counts of(String deployment, String model) {
    return byKey.computeIfAbsent(
        new Key(deployment, Objects.toString(model, BM25)), key -> new Counts());
  }

  /** Forgets the counts of each deployment and model that is gone. */
  public void keepOnly(BiPredicate<String, String> isDeployed) {
    byKey.keySet().removeIf(key -> !isDeployed.test(key.deployment, key.model));
  }

  List<Object> snapshot() {
    List<Object> all = new ArrayList<>();
    byKey.forEach((key, counts) -> all.add(counts.snapshot(key)));
    return all;
  }
}
