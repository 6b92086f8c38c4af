package org.dssm.adapter;

import org.opensearch.action.bulk.BulkItemRequest;
import org.opensearch.action.bulk.BulkShardRequest;
import org.opensearch.action.bulk.BulkShardResponse;
import org.opensearch.action.bulk.TransportShardBulkAction;
import org.opensearch.action.support.WriteRequest;
import org.opensearch.common.inject.Inject;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.index.shard.ShardId;

/** Writes to a shard through the engine's action, which the node's client doesn't know. */
public final class ShardWrites implements RewriteHandler.ShardWriter {
  private TransportShardBulkAction action;

  ShardWrites() {}

  /** The engine calls this. */
  @Inject
  public void writeThrough(TransportShardBulkAction injected) {
    action = injected;
  }

  @Override
  public void write(
      ShardId shard, BulkItemRequest[] items, ActionListener<BulkShardResponse> listener) {
    action.execute(new BulkShardRequest(shard, WriteRequest.RefreshPolicy.NONE, items), listener);
  }
}
