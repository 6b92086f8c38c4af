package org.dssm.plugin;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.util.Bits;
import org.dssm.model.Model;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.lucene.Lucene;
import org.opensearch.common.settings.Settings;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.index.Index;
import org.opensearch.core.index.shard.ShardId;
import org.opensearch.index.engine.Engine;
import org.opensearch.index.shard.IndexEventListener;
import org.opensearch.index.shard.IndexShard;
import org.opensearch.threadpool.ThreadPool;

/**
 * Fills the cache ahead of searches, on one thread.
 *
 * <p>It goes through a shard when that starts or gets a model, and then whenever a search meets a
 * new segment. It doesn't poll, because a shard that is read never idles, and so refreshes all
 * through a bulk load.
 */
final class Warmer implements IndexEventListener {
  private static final TimeValue AFTER_A_MISS = TimeValue.timeValueSeconds(1);

  /** Between steps the searcher is released, so that merged segments can be deleted. */
  private static final int DOCUMENTS_IN_A_STEP = 5000;

  private static final class Shard {
    final IndexShard shard;
    volatile List<Model> warmedFor = List.of();
    volatile boolean hasNewSegments;

    Shard(IndexShard shard) {
      this.shard = shard;
    }
  }

  private final Map<ShardId, Shard> shards = new ConcurrentHashMap<>();
  private final AtomicLong requests = new AtomicLong();
  private final ClusterService cluster;
  private final ThreadPool threads;
  private final Deployments.Reader deployments;
  private final Models models;
  private final VectorCache cache;
  private final Stats stats;

  Warmer(
      ClusterService cluster,
      ThreadPool threads,
      Deployments.Reader deployments,
      Models models,
      VectorCache cache,
      Stats stats) {
    this.cluster = cluster;
    this.threads = threads;
    this.deployments = deployments;
    this.models = models;
    this.cache = cache;
    this.stats = stats;
  }

  @Override
  public void afterIndexShardStarted(IndexShard shard) {
    shards.put(shard.shardId(), new Shard(shard));
    reconsider();
  }

  @Override
  public void beforeIndexShardClosed(ShardId id, IndexShard shard, Settings settings) {
    shards.remove(id);
  }

  /** After a change to the deployments, their indexes or their models. */
  void reconsider() {
    request(TimeValue.ZERO);
  }

  void searchMetNewSegment(ShardId id) {
    Shard shard = shards.get(id);
    if (shard != null && !shard.hasNewSegments && cache.hasRoomToWarm()) {
      shard.hasNewSegments = true;
      request(AFTER_A_MISS);
    }
  }

  /** Whether some shard has yet to be gone through once for its models. */
  boolean isWarming() {
    return shards.values().stream().anyMatch(shard -> !wanted(shard).equals(shard.warmedFor));
  }

  private void request(TimeValue delay) {
    if (requests.getAndIncrement() == 0) {
      schedule(delay);
    }
  }

  private void schedule(TimeValue delay) {
    threads.scheduleUnlessShuttingDown(delay, ThreadPool.Names.GENERIC, this::run);
  }

  private void run() {
    long answered = requests.get();
    // The node reads as itself, whoever's search asked for this.
    ThreadContext.StoredContext caller = threads.getThreadContext().stashContext();
    try (caller) {
      Deployments current = deployments.in(cluster.state().metadata());
      cache.retain((index, field) -> current.of(index) != null && models.hasTower(field));
      shards.values().forEach(this::warm);
    } finally {
      if (!requests.compareAndSet(answered, 0)) {
        schedule(isWarming() ? TimeValue.ZERO : AFTER_A_MISS);
      }
    }
  }

  /** A superseded model's vectors stay, for a rollback, only until the room is needed. */
  private boolean makeRoom() {
    if (!cache.hasRoomToWarm()) {
      cache.retain(
          (index, field) -> wanted(index).stream().anyMatch(one -> one.vectorField().equals(field)));
    }
    return cache.hasRoomToWarm();
  }

  private List<Model> wanted(Shard shard) {
    return wanted(shard.shard.shardId().getIndex());
  }

  private List<Model> wanted(Index index) {
    Deployment deployment = deployments.in(cluster.state().metadata()).of(index);
    return deployment == null
        ? List.of()
        : deployment.warm().stream().map(models::get).filter(Objects::nonNull).toList();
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
          more = step(shard.shard, model);
        }
      }
    } catch (IOException | RuntimeException e) {
      if (shards.get(shard.shard.shardId()) == shard) {
        stats.warn("a shard could not be warmed, so its searches encode their own hits", e);
      }
    }
    shard.warmedFor = wanted;
  }

  /** Returns whether there was anything to do. */
  private boolean step(IndexShard shard, Model model) throws IOException {
    try (Engine.Searcher searcher = shard.acquireSearcher("dssm_warm")) {
      for (LeafReaderContext leaf : searcher.getIndexReader().leaves()) {
        SegmentReader segment = Lucene.segmentReader(leaf.reader());
        SegmentVectors vectors =
            new SegmentVectors(segment, shard.shardId().getIndex(), model.vectorField(), cache);
        if (vectors.cached().warmedUpTo < segment.maxDoc()) {
          encodeSome(segment, leaf.reader().getLiveDocs(), vectors, model);
          return true;
        }
      }
      return false;
    }
  }

  private void encodeSome(SegmentReader segment, Bits live, SegmentVectors vectors, Model model)
      throws IOException {
    StoredFields inOrder = segment.getFieldsReader().getMergeInstance();
    VectorCache.Segment cached = vectors.cached();
    int end = Math.min(cached.warmedUpTo + DOCUMENTS_IN_A_STEP, segment.maxDoc());
    while (cached.warmedUpTo < end && cache.hasRoomToWarm()) {
      int doc = cached.warmedUpTo++;
      if ((live == null || live.get(doc)) && vectors.known(doc) == null) {
        vectors.make(doc, inOrder, model);
      }
    }
  }
}
