package org.dssm.adapter;

import java.io.IOException;
import org.dssm.core.model.Model;
import org.dssm.core.node.NodeServices;
import org.dssm.core.node.ShardKey;
import org.dssm.lucene.SegmentWarmer;
import org.opensearch.common.settings.Settings;
import org.opensearch.core.index.shard.ShardId;
import org.opensearch.index.engine.Engine;
import org.opensearch.index.shard.IndexEventListener;
import org.opensearch.index.shard.IndexShard;

/** Tells the core's warmer which shards this node holds, and opens them for it. */
record WarmShards(NodeServices node) implements IndexEventListener {
  @Override
  public void afterIndexShardStarted(IndexShard shard) {
    ShardKey key = keyOf(shard.shardId());
    SegmentWarmer segments = new SegmentWarmer(key.index(), node.cache(), EngineSegments.ACCESS);
    node.warmer().shardStarted(key, model -> step(shard, segments, model));
  }

  @Override
  public void beforeIndexShardClosed(ShardId id, IndexShard shard, Settings settings) {
    node.warmer().shardClosed(keyOf(id));
  }

  private static boolean step(IndexShard shard, SegmentWarmer segments, Model model)
      throws IOException {
    try (Engine.Searcher searcher = Dialect.searcherOf(shard)) {
      return segments.step(searcher.getIndexReader(), model);
    }
  }

  private static ShardKey keyOf(ShardId id) {
    return new ShardKey(EngineCluster.idOf(id.getIndex()), id.id());
  }
}
