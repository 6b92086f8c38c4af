package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.dssm.core.deployment.Filter;
import org.dssm.core.node.ShardKey;

/** One shard, as one search sees it. */
public interface SearchedShard {
  ShardKey key();

  IndexSearcher searcher();

  SegmentAccess access();

  /** Throws if the filter doesn't fit this shard's mapping. */
  Query toQuery(Filter filter) throws IOException;
}
