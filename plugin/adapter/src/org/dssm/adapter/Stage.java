package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.search.Query;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.Rules;
import org.dssm.core.search.Scoring;
import org.dssm.lucene.RuledQuery;
import org.dssm.lucene.ShardScorer;
import org.dssm.lucene.WindowScorer;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;

/**
 * What a shard needs to rerank one search, in its query or after it. {@link Rules} describes the
 * clauses.
 *
 * @param text null if the shard has no need to run it
 * @param textAlone null if it is {@code text}
 * @param around null if the search has no rules
 */
record Stage(
    List<Scoring> scorings, QueryBuilder text, QueryBuilder textAlone, QueryBuilder around) {

  static Stage of(Rules rules, List<Scoring> scorings, boolean isExplained) {
    if (!rules.exist()) {
      return new Stage(scorings, null, null, null);
    }
    EngineClause text = (EngineClause) rules.text();
    EngineClause standIn = new EngineClause(new TextClause(), text.registry());
    return new Stage(
        scorings,
        rules.onlyMultiply() && !isExplained ? null : text.query(),
        rules.textAlone() == text ? null : EngineClause.queryOf(rules.textAlone()),
        EngineClause.queryOf(rules.putBack().apply(standIn)));
  }

  static Stage read(StreamInput in) throws IOException {
    return new Stage(
        ScoringWire.read(in),
        in.readOptionalNamedWriteable(QueryBuilder.class),
        in.readOptionalNamedWriteable(QueryBuilder.class),
        in.readOptionalNamedWriteable(QueryBuilder.class));
  }

  void writeTo(StreamOutput out) throws IOException {
    ScoringWire.write(out, scorings);
    out.writeOptionalNamedWriteable(text);
    out.writeOptionalNamedWriteable(textAlone);
    out.writeOptionalNamedWriteable(around);
  }

  /** Returns the same object if no clause changes. */
  Stage rewrite(QueryRewriteContext context) throws IOException {
    QueryBuilder newText = text == null ? null : text.rewrite(context);
    QueryBuilder newAlone = textAlone == null ? null : textAlone.rewrite(context);
    QueryBuilder newAround = around == null ? null : around.rewrite(context);
    boolean isSame = newText == text && newAlone == textAlone && newAround == around;
    return isSame ? this : new Stage(scorings, newText, newAlone, newAround);
  }

  WindowScorer onShard(QueryShardContext context, NodeServices node, int window)
      throws IOException {
    ShardScorer scorer = ShardScorer.of(scorings, new EngineShard(context), node, window);
    if (around == null) {
      return new WindowScorer(scorer, null, node.stats());
    }
    Query ofText = text == null ? null : text.toQuery(context);
    Query alone = textAlone == null ? ofText : textAlone.toQuery(context);
    RuledQuery ruled = new RuledQuery(ofText, alone, around.toQuery(context), null);
    return new WindowScorer(scorer, ruled, node.stats());
  }
}
