package org.dssm.core.node;

import java.time.Duration;
import java.util.Map;
import java.util.TreeMap;
import org.dssm.core.Stats;
import org.dssm.core.deployment.ClusterView;
import org.dssm.core.deployment.Deployments;

/** What lives as long as a node does, and is shared by its searches and writes. */
public final class NodeServices {
  /** Rises with any change to what nodes send each other, or read from the cluster. */
  public static final String FORMAT = "7";

  /** The node attribute in which each node gives its {@link #FORMAT}. */
  public static final String FORMAT_ATTRIBUTE = "dssm_format";

  public static final String BUDGET_SETTING = "dssm.encoding_budget";
  public static final Duration DEFAULT_BUDGET = Duration.ofMillis(12);

  private final Host host;
  private final Stats stats;
  private final VectorCache cache;
  private final Deployments.Reader deployments;
  private final Models models;
  private final PointsInTime pointsInTime;
  private final Warmer warmer;
  private final KeyCache keys;
  private final QueryCache queries = new QueryCache();
  private volatile long budgetNanos = DEFAULT_BUDGET.toNanos();

  public NodeServices(Host host, HeapLayout heap) {
    this.host = host;
    stats = new Stats(host.log());
    cache = new VectorCache(heap);
    deployments = new Deployments.Reader(host::parseFilter, host::parseJson, stats);
    models = new Models(host, () -> warmer().reconsider());
    pointsInTime = new PointsInTime(models);
    keys = new KeyCache(host, stats);
    warmer = new Warmer(host, this::deployments, models, cache, stats);
  }

  /** Loads and drops models and cached vectors. Call it whenever the metadata changes. */
  public void follow(ClusterView cluster) {
    Deployments now = deployments.in(cluster);
    models.follow(cluster, now);
    stats.traffic.keepOnly(now::has);
    warmer.reconsider();
    if (now.isEmpty()) {
      queries.clear();
    }
  }

  /** This node's part of the stats. */
  public Map<String, Object> snapshot() {
    // Models first: one that is seen as loaded then counts in whether the cache is warming.
    Map<String, Object> loaded = models.snapshot();
    Map<String, Object> cached = new TreeMap<>(cache.snapshot());
    cached.put("warming", warmer.isWarming());
    cached.put("keys_in_bytes", keys.bytes());
    cached.put("queries_in_bytes", queries.bytes());
    Map<String, Object> all = new TreeMap<>(stats.snapshot());
    all.put("name", host.nodeName());
    all.putAll(loaded);
    all.put("cache", cached);
    return all;
  }

  /** Whether every data node can read what this one adds to a search. */
  public boolean dataNodesShareFormat() {
    return host.everyDataNodeHas(FORMAT_ATTRIBUTE, FORMAT);
  }

  /** The deployments as they are now. */
  public Deployments deployments() {
    return deployments.in(host.cluster());
  }

  public Deployments deploymentsIn(ClusterView cluster) {
    return deployments.in(cluster);
  }

  /** How long one search may spend encoding documents outside its window, on one shard. */
  public long budgetNanos() {
    return budgetNanos;
  }

  public void setBudgetNanos(long nanos) {
    budgetNanos = nanos;
  }

  public Host host() {
    return host;
  }

  public Models models() {
    return models;
  }

  public PointsInTime pointsInTime() {
    return pointsInTime;
  }

  public VectorCache cache() {
    return cache;
  }

  public KeyCache keys() {
    return keys;
  }

  public QueryCache queries() {
    return queries;
  }

  public void resizeCaches(long bytesOfVectors) {
    cache.resize(bytesOfVectors);
    queries.resize((long) (QueryCache.SHARE * bytesOfVectors));
  }

  public Warmer warmer() {
    return warmer;
  }

  public Stats stats() {
    return stats;
  }
}
