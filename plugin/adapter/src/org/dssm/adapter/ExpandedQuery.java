package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.lucene.search.Query;
import org.dssm.lucene.ExpandedTextQuery;
import org.opensearch.common.lucene.search.Queries;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.InnerHitContextBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;

/**
 * {@code dssm_expanded}: a quicker {@code dis_max} of a text clause and an {@link AddedQuery}. It
 * marks the hits that were added.
 */
final class ExpandedQuery extends Bases.OfQuery<ExpandedQuery> {
  static final String NAME = "dssm_expanded";

  private final QueryBuilder text;
  private final QueryBuilder added;

  /** A hit that doesn't match this was added. Null if the text clause tells as much. */
  private final QueryBuilder original;

  ExpandedQuery(QueryBuilder text, QueryBuilder added, QueryBuilder original) {
    this.text = text;
    this.added = added;
    this.original = original;
  }

  ExpandedQuery(StreamInput in) throws IOException {
    super(in);
    text = in.readNamedWriteable(QueryBuilder.class);
    added = in.readNamedWriteable(QueryBuilder.class);
    original = in.readOptionalNamedWriteable(QueryBuilder.class);
  }

  List<QueryBuilder> clauses() {
    return List.of(text, added);
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    out.writeNamedWriteable(text);
    out.writeNamedWriteable(added);
    out.writeOptionalNamedWriteable(original);
  }

  @Override
  protected QueryBuilder doRewrite(QueryRewriteContext context) throws IOException {
    QueryBuilder newText = text.rewrite(context);
    QueryBuilder newOriginal = original == null ? null : original.rewrite(context);
    boolean isSame = newText == text && newOriginal == original;
    return isSame ? this : new ExpandedQuery(newText, added, newOriginal);
  }

  @Override
  Query onShard(QueryShardContext context) throws IOException {
    Query ofText = text.toQuery(context);
    // The engine tries a named query only on the hits that it returns.
    Query notAdded = original == null ? ofText : original.toQuery(context);
    context.addNamedQuery(AddedQuery.NAME, Queries.not(notAdded));
    return new ExpandedTextQuery(ofText, added.toQuery(context));
  }

  @Override
  protected void extractInnerHitBuilders(Map<String, InnerHitContextBuilder> innerHits) {
    InnerHitContextBuilder.extractInnerHits(text, innerHits);
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    builder.startObject("dis_max").field("queries", clauses()).endObject();
  }

  @Override
  protected boolean doEquals(ExpandedQuery other) {
    return clauses().equals(other.clauses()) && Objects.equals(original, other.original);
  }

  @Override
  protected int doHashCode() {
    return Objects.hash(text, added, original);
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }
}
