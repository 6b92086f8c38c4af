package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.lucene.search.DisjunctionMaxQuery;
import org.apache.lucene.search.Query;
import org.dssm.core.clicks.Keys;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.Clause;
import org.dssm.core.search.Additions;
import org.dssm.lucene.FieldSecurity;
import org.dssm.lucene.NeighbourQuery;
import org.opensearch.common.unit.Fuzziness;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryBuilders;
import org.opensearch.index.query.QueryShardContext;

/** {@code dssm_added}: matches the {@link Additions} of a search. */
final class AddedQuery extends Bases.OfQuery<AddedQuery> {
  static final String NAME = Clause.ADDED;

  private final Additions additions;
  private final NodeServices node;

  AddedQuery(Additions additions, NodeServices node) {
    this.additions = additions;
    this.node = node;
  }

  AddedQuery(StreamInput in, NodeServices node) throws IOException {
    super(in);
    this.additions = ScoringWire.readAdditions(in);
    this.node = node;
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    ScoringWire.writeAdditions(out, additions);
  }

  @Override
  Query onShard(QueryShardContext context) throws IOException {
    List<Query> sources = new ArrayList<>();
    EngineShard shard = new EngineShard(context);
    if (additions.query().canHaveNeighbours()) {
      sources.add(new NeighbourQuery(additions, shard, node));
    }
    for (Keys keys : additions.chosen()) {
      if (!keys.values().isEmpty()
          && !FieldSecurity.hidesAny(additions.vectors().sourceFields(), shard)) {
        QueryBuilder chosen =
            QueryBuilders.constantScoreQuery(
                KeyQueries.matching(keys, shard.searcher().getIndexReader()));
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
    return additions.equals(other.additions);
  }

  @Override
  protected int doHashCode() {
    return additions.hashCode();
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }
}
