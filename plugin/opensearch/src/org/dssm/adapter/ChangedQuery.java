package org.dssm.adapter;

import java.io.IOException;
import org.apache.lucene.search.BooleanClause;
import org.apache.lucene.search.Query;
import org.dssm.core.query.RequestShape;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryBuilderVisitor;
import org.opensearch.index.query.QueryBuilders;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;

/**
 * Runs one query, and is written out as the one that was asked for. A response processor may read a
 * path in that, as {@code rerank} does, and the UBI plugin logs it. Shards get only the first.
 */
record ChangedQuery(QueryBuilder runs, QueryBuilder asked) implements QueryBuilder {
  @Override
  public XContentBuilder toXContent(XContentBuilder builder, Params params) throws IOException {
    return asked.toXContent(builder, params);
  }

  @Override
  public void visit(QueryBuilderVisitor visitor) {
    visitor.accept(this);
    asked.visit(visitor.getChildVisitor(BooleanClause.Occur.MUST));
  }

  @Override
  public String getName() {
    return RequestShape.STAGE_NAME;
  }

  @Override
  public QueryBuilder rewrite(QueryRewriteContext context) throws IOException {
    if (context.convertToShardContext() != null) {
      return runs;
    }
    QueryBuilder rewritten = runs.rewrite(context);
    return rewritten == runs ? this : new ChangedQuery(rewritten, asked);
  }

  @Override
  public String getWriteableName() {
    return runs.getWriteableName();
  }

  @Override
  public void writeTo(StreamOutput out) throws IOException {
    runs.writeTo(out);
  }

  @Override
  public Query toQuery(QueryShardContext context) throws IOException {
    return runs.toQuery(context);
  }

  @Override
  public String queryName() {
    return runs.queryName();
  }

  @Override
  public QueryBuilder queryName(String name) {
    runs.queryName(name);
    return this;
  }

  @Override
  public float boost() {
    return runs.boost();
  }

  @Override
  public QueryBuilder boost(float boost) {
    runs.boost(boost);
    return this;
  }

  /** Only OpenSearch 3 asks for this. */
  public QueryBuilder filter(QueryBuilder filter) {
    return filter == null ? this : QueryBuilders.boolQuery().must(this).filter(filter);
  }

  @Override
  public String toString() {
    return asked.toString();
  }
}
