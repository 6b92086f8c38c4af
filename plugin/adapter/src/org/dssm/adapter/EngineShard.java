package org.dssm.adapter;

import java.io.IOException;
import java.util.Set;
import org.apache.lucene.search.DoubleValues;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.dssm.core.deployment.Filter;
import org.dssm.core.node.ShardKey;
import org.dssm.lucene.SearchedShard;
import org.dssm.lucene.SegmentAccess;
import org.opensearch.index.fielddata.IndexFieldData;
import org.opensearch.index.fielddata.IndexNumericFieldData;
import org.opensearch.index.fielddata.IndexNumericFieldData.NumericType;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.index.query.Rewriteable;
import org.opensearch.search.MultiValueMode;

/** One shard, as one search sees it. */
record EngineShard(QueryShardContext context) implements SearchedShard {
  private static final Set<NumericType> NOT_NUMBERS =
      Set.of(NumericType.BOOLEAN, NumericType.DATE, NumericType.DATE_NANOSECONDS);

  @Override
  public ShardKey key() {
    return new ShardKey(EngineCluster.idOf(context.index()), context.getShardId());
  }

  @Override
  public IndexSearcher searcher() {
    return context.searcher();
  }

  @Override
  public SegmentAccess access() {
    return EngineSegments.ACCESS;
  }

  @Override
  public Numbers numbers(String field) {
    IndexFieldData<?> data = Dialect.docValues(context, field);
    if (!(data instanceof IndexNumericFieldData numeric)
        || NOT_NUMBERS.contains(numeric.getNumericType())) {
      return segment -> DoubleValues.EMPTY;
    }
    return segment -> MultiValueMode.MIN.select(numeric.load(segment).getDoubleValues());
  }

  @Override
  public Query toQuery(Filter filter) throws IOException {
    // Not context.toQuery, which would forget the named queries of the search itself.
    return Rewriteable.rewrite(EngineFilter.queryOf(filter), context, true).toQuery(context);
  }
}
