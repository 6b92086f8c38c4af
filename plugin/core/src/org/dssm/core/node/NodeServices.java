package org.dssm.plugin;

import java.util.Map;
import java.util.TreeMap;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.threadpool.ThreadPool;
import org.opensearch.transport.client.Client;

/** What lives as long as a node does, and is shared by its searches and writes. */
public final class NodeServices {
  private final Stats stats = new Stats();
  private final VectorCache cache = new VectorCache();
  private final ClusterService cluster;
  private final Deployments.Reader deployments;
  private final Models models;
  private final Warmer warmer;
  private volatile TimeValue budget;

  NodeServices(
      Client client, ClusterService cluster, ThreadPool threads, NamedXContentRegistry registry) {
    this.cluster = cluster;
    deployments = new Deployments.Reader(registry, stats);
    models = new Models(new ModelIndex(client), threads, () -> warmer().reconsider());
    warmer = new Warmer(cluster, threads, deployments, models, cache, stats);
    cluster.addListener(
        event -> {
          if (event.metadataChanged()) {
            models.follow(event.state().metadata(), deployments.in(event.state().metadata()));
            warmer.reconsider();
          }
        });
    cache.resize(VectorCache.SIZE.get(cluster.getSettings()));
    cluster.getClusterSettings().addSettingsUpdateConsumer(VectorCache.SIZE, cache::resize);
    budget = HitVectors.BUDGET.get(cluster.getSettings());
    cluster.getClusterSettings().addSettingsUpdateConsumer(HitVectors.BUDGET, set -> budget = set);
  }

  Map<String, Object> snapshot() {
    // Models first: one that is seen as loaded then counts in whether the cache is warming.
    Map<String, Object> loaded = models.snapshot();
    Map<String, Object> cached = new TreeMap<>(cache.snapshot());
    cached.put("warming", warmer.isWarming());
    Map<String, Object> all = new TreeMap<>(stats.snapshot());
    all.put("name", cluster.localNode().getName());
    all.put("models", loaded);
    all.put("cache", cached);
    return all;
  }

  ClusterService cluster() {
    return cluster;
  }

  Deployments.Reader deployments() {
    return deployments;
  }

  Models models() {
    return models;
  }

  VectorCache cache() {
    return cache;
  }

  Warmer warmer() {
    return warmer;
  }

  Stats stats() {
    return stats;
  }

  TimeValue budget() {
    return budget;
  }
}
