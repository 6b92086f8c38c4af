package org.dssm.opensearch;

import java.io.IOException;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.lucene.search.ConstantScoreQuery;
import org.apache.lucene.search.Query;
import org.dssm.core.node.NodeServices;
import org.dssm.core.search.Scoring;
import org.dssm.core.search.Window;
import org.dssm.lucene.ShardScorer;
import org.dssm.lucene.WindowedQuery;
import org.opensearch.common.lucene.search.Queries;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.AbstractQueryBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.search.SearchHit;

/**
 * {@code dssm_survey}: runs a query with no inner hits. If it has scorings, each hit's named
 * queries give the model's factor, and the conditions that the hit meets.
 */
final class SurveyQuery extends AbstractQueryBuilder<SurveyQuery> {
  static final String NAME = "dssm_survey";
  private static final String FACTOR = "dssm_factor";
  private static final String CONDITION = "dssm_condition_";

  private final QueryBuilder query;
  private final List<QueryBuilder> conditions;
  private final List<Scoring> scorings;
  private final NodeServices node;

  SurveyQuery(
      QueryBuilder query,
      List<QueryBuilder> conditions,
      List<Scoring> scorings,
      NodeServices node) {
    this.query = query;
    this.conditions = conditions;
    this.scorings = scorings;
    this.node = node;
  }

  SurveyQuery(StreamInput in, NodeServices node) throws IOException {
    super(in);
    query = in.readNamedWriteable(QueryBuilder.class);
    conditions = in.readNamedWriteableList(QueryBuilder.class);
    scorings = ScoringWire.read(in);
    this.node = node;
  }

  static Window.Surveyed read(SearchHit hit) {
    Map<String, Float> matched = hit.getMatchedQueriesAndScores();
    BitSet met = new BitSet();
    for (String name : matched.keySet()) {
      if (name.startsWith(CONDITION)) {
        met.set(Integer.parseInt(name.substring(CONDITION.length())));
      }
    }
    return new Window.Surveyed(hit.getScore(), matched.get(FACTOR), met);
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    out.writeNamedWriteable(query);
    out.writeNamedWriteableList(conditions);
    ScoringWire.write(out, scorings);
  }

  @Override
  protected QueryBuilder doRewrite(QueryRewriteContext context) throws IOException {
    QueryBuilder rewrittenQuery = query.rewrite(context);
    List<QueryBuilder> rewritten = WindowQuery.rewriteAll(conditions, context);
    boolean isSame = rewrittenQuery == query && rewritten == conditions;
    return isSame ? this : new SurveyQuery(rewrittenQuery, rewritten, scorings, node);
  }

  /** The engine tries a named query only on the hits that it returns. */
  @Override
  protected Query doToQuery(QueryShardContext context) throws IOException {
    for (int i = 0; i < conditions.size(); i++) {
      context.addNamedQuery(
          CONDITION + i, new ConstantScoreQuery(conditions.get(i).toQuery(context)));
    }
    if (!scorings.isEmpty()) {
      ShardScorer scorer = ShardScorer.of(scorings, new OpenSearchShard(context), node);
      Query ofScoreOne = Queries.newMatchAllQuery();
      context.addNamedQuery(
          FACTOR, new WindowedQuery(ofScoreOne, List.of(), Window.EVERY_MATCH, scorer));
    }
    return query.toQuery(context);
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    builder.startObject(NAME).field("query", query).endObject();
  }

  @Override
  protected boolean doEquals(SurveyQuery other) {
    return query.equals(other.query)
        && conditions.equals(other.conditions)
        && scorings.equals(other.scorings);
  }

  @Override
  protected int doHashCode() {
    return Objects.hash(query, conditions, scorings);
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }
}
