package org.dssm.adapter;

import java.io.IOException;
import org.apache.lucene.search.Query;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.index.query.AbstractQueryBuilder;
import org.elasticsearch.index.query.SearchExecutionContext;

/** A query, as Elasticsearch 8 builds it on a shard. */
abstract class VersionedQuery<T extends VersionedQuery<T>> extends AbstractQueryBuilder<T> {
  VersionedQuery() {}

  VersionedQuery(StreamInput in) throws IOException {
    super(in);
  }

  abstract Query onShard(SearchExecutionContext context) throws IOException;

  @Override
  protected final Query doToQuery(SearchExecutionContext context) throws IOException {
    return onShard(context);
  }
}
