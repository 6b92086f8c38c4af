package org.dssm.core.node;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.dssm.core.Stats;
import org.dssm.core.deployment.Deployments;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.model.Model;

/**
 * Fills the cache ahead of searches, on one thread.
 *
 * <p>It goes through a shard when that starts or gets a model, and then whenever a search meets a
 * new segment. It doesn't poll, because a shard that is read never idles, and so refreshes all
 * through a bulk load.
 */
public final class Warmer {
  private static final Duration AFTER_A_MISS = Duration.ofSeconds(1);

  /** Encodes a few more of one shard's documents into the cache. */
  public interface Step {
    /** Returns whether there was anything to do. */
    boolean take(Model model) throws IOException;
  }

  private static final class Shard {
    final ShardKey key;
    final Step step;
    volatile List<Model> warmedFor = List.of();
    volatile boolean hasNewSegments;

    Shard(ShardKey key, Step step) {
      this.key = key;
      this.step = step;
    }
  }

  private final Map<ShardKey, Shard> shards = new ConcurrentHashMap<>();
  private final AtomicLong requests = new AtomicLong();
  private final Host host;
  private final Supplier<Deployments> deployments;
  private final Models models;
  private final VectorCache cache;
  private final Stats stats;

  Warmer(
      Host host, Supplier<Deployments> deployments, Models models, VectorCache cache, Stats stats) {
    this.host = host;
    this.deployments = deployments;
    this.models = models;
    this.cache = cache;
    this.stats = stats;
  }

  public void shardStarted(ShardKey key, Step step) {
    shards.put(key, new Shard(key, step));
    reconsider();
  }

  public void shardClosed(ShardKey key) {
    shards.remove(key);
  }

  public void searchMetNewSegment(ShardKey key) {
    Shard shard = shards.get(key);
    if (shard != null && !shard.hasNewSegments && cache.hasRoomToWarm()) {
      shard.hasNewSegments = true;
      request(AFTER_A_MISS);
    }
  }

  /** After a change to the deployments, their indexes or their models. */
  void reconsider() {
    request(Duration.ZERO);
  }

  /** Whether some shard has yet to be gone through once for its models. */
  boolean isWarming() {
    return shards.values().stream().anyMatch(shard -> !wanted(shard).equals(shard.warmedFor));
  }

  private void request(Duration delay) {
    if (requests.getAndIncrement() == 0) {
      host.schedule(delay, this::run);
    }
  }

  private void run() {
    long answered = requests.get();
    try {
      Deployments current = deployments.get();
      cache.retain((index, field) -> !current.of(index).isEmpty() && models.hasTower(field));
      shards.values().forEach(this::warm);
    } finally {
      if (!requests.compareAndSet(answered, 0)) {
        host.schedule(isWarming() ? Duration.ZERO : AFTER_A_MISS, this::run);
      }
    }
  }

  /** A superseded model's vectors stay, for a rollback, only until the room is needed. */
  private boolean makeRoom() {
    if (!cache.hasRoomToWarm()) {
      cache.retain(this::isWanted);
    }
    return cache.hasRoomToWarm();
  }

  private boolean isWanted(IndexId index, String field) {
    return wanted(index).stream().anyMatch(model -> model.vectorField().equals(field));
  }

  private List<Model> wanted(Shard shard) {
    return wanted(shard.key.index());
  }

  private List<Model> wanted(IndexId index) {
    return deployments.get().of(index).stream()
        .flatMap(deployment -> models.loaded(deployment.warm()).stream())
        .toList();
  }

  private void warm(Shard shard) {
    List<Model> wanted = wanted(shard);
    if (!shard.hasNewSegments && wanted.equals(shard.warmedFor)) {
      return;
    }
    shard.hasNewSegments = false;
    try {
      for (Model model : wanted) {
        boolean more = true;
        while (more && makeRoom() && wanted(shard).contains(model)) {
          more = shard.step.take(model);
        }
      }
    } catch (IOException | RuntimeException e) {
      if (shards.get(shard.key) == shard) {
        stats.warn("a shard could not be warmed, so its searches encode their own hits", e);
      }
    }
    shard.warmedFor = wanted;
  }
}
