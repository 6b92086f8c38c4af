package org.dssm.opensearch;

import java.io.IOException;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.dssm.core.deployment.Filter;
import org.dssm.core.node.ShardKey;
import org.dssm.lucene.SearchedShard;
import org.dssm.lucene.SegmentAccess;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.index.query.Rewriteable;

/** One shard, as one search sees it. */
record OpenSearchShard(QueryShardContext context) implements SearchedShard {
  @Override
  public ShardKey key() {
    return new ShardKey(OpenSearchCluster.idOf(context.index()), context.getShardId());
  }

  @Override
  public IndexSearcher searcher() {
    return context.searcher();
  }

  @Override
  public SegmentAccess access() {
    return OpenSearchSegments.ACCESS;
  }

  @Override
  public Query toQuery(Filter filter) throws IOException {
    // Not context.toQuery, which would forget the named queries of the search itself.
    return Rewriteable.rewrite(OpenSearchFilter.queryOf(filter), context, true).toQuery(context);
  }
}
