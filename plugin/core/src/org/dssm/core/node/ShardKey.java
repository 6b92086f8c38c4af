package org.dssm.core.node;

import org.dssm.core.deployment.IndexId;

/** One shard of one index. */
public record ShardKey(IndexId index, int number) {}
