package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.apache.lucene.search.DisjunctionMaxQuery;
import org.apache.lucene.search.Query;
import org.dssm.core.clicks.Keys;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.Clause;
import org.dssm.core.search.Additions;
import org.dssm.lucene.FieldSecurity;
import org.dssm.lucene.NeighbourQuery;
import org.opensearch.common.lucene.search.Queries;
import org.opensearch.common.unit.Fuzziness;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryBuilders;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;

/** {@code dssm_added}: matches the {@link Additions} of a search, and marks the hits they add. */
final class AddedQuery extends Bases.OfQuery<AddedQuery> {
  static final String NAME = Clause.ADDED;

  private final Additions additions;

  /** The whole query as it came. A hit that doesn't match this was added. */
  private final QueryBuilder original;

  private final NodeServices node;

  AddedQuery(Additions additions, QueryBuilder original, NodeServices node) {
    this.additions = additions;
    this.original = original;
    this.node = node;
  }

  AddedQuery(StreamInput in, NodeServices node) throws IOException {
    super(in);
    this.additions = ScoringWire.readAdditions(in);
    this.original = in.readNamedWriteable(QueryBuilder.class);
    this.node = node;
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    ScoringWire.writeAdditions(out, additions);
    out.writeNamedWriteable(original);
  }

  @Override
  protected QueryBuilder doRewrite(QueryRewriteContext context) throws IOException {
    QueryBuilder rewritten = original.rewrite(context);
    return rewritten == original ? this : new AddedQuery(additions, rewritten, node);
  }

  @Override
  Query onShard(QueryShardContext context) throws IOException {
    // The engine tries a named query only on the hits that it returns.
    context.addNamedQuery(NAME, Queries.not(original.toQuery(context)));

    List<Query> sources = new ArrayList<>();
    EngineShard shard = new EngineShard(context);
    if (additions.query().canHaveNeighbours()) {
      sources.add(new NeighbourQuery(additions, shard, node));
    }
    for (Keys keys : additions.chosen()) {
      if (!keys.values().isEmpty()
          && !FieldSecurity.hidesAny(additions.vectors().sourceFields(), shard)) {
        QueryBuilder chosen = QueryBuilders.constantScoreQuery(KeyQueries.matching(keys));
        sources.add(chosen.boost(additions.query().baseScore()).toQuery(context));
      }
    }
    if (additions.spelling() != null && context.allowExpensiveQueries()) {
      sources.add(fuzzy(additions.spelling()).toQuery(context));
    }
    return new DisjunctionMaxQuery(sources, 0);
  }

  private static QueryBuilder fuzzy(Additions.Spelling spelling) {
    return QueryBuilders.multiMatchQuery(spelling.text(), spelling.fields().toArray(String[]::new))
        .fuzziness(Fuzziness.AUTO)
        .maxExpansions(Additions.Spelling.MAX_EXPANSIONS)
        .minimumShouldMatch(Additions.Spelling.WORDS_NEEDED)
        .lenient(true);
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    builder.startObject(NAME).field("model", additions.vectors().model()).endObject();
  }

  @Override
  protected boolean doEquals(AddedQuery other) {
    return additions.equals(other.additions) && original.equals(other.original);
  }

  @Override
  protected int doHashCode() {
    return Objects.hash(additions, original);
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }
}
