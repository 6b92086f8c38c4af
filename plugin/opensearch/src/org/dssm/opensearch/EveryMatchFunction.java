package org.dssm.opensearch;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Explanation;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.RequestShape;
import org.dssm.core.search.Scoring;
import org.dssm.lucene.ShardScorer;
import org.opensearch.common.lucene.search.function.CombineFunction;
import org.opensearch.common.lucene.search.function.LeafScoreFunction;
import org.opensearch.common.lucene.search.function.ScoreFunction;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.index.query.functionscore.FunctionScoreQueryBuilder;
import org.opensearch.index.query.functionscore.ScoreFunctionBuilder;

/**
 * The score function {@code dssm}: the rescorer's rule inside the query, where sorts and collapsing
 * see it.
 */
final class EveryMatchFunction extends ScoreFunctionBuilder<EveryMatchFunction> {
  static final String NAME = RequestShape.STAGE_NAME;

  private final List<Scoring> scorings;
  private final NodeServices node;

  EveryMatchFunction(List<Scoring> scorings, NodeServices node) {
    this.scorings = scorings;
    this.node = node;
  }

  EveryMatchFunction(StreamInput in, NodeServices node) throws IOException {
    super(in);
    this.scorings = ScoringWire.read(in);
    this.node = node;
  }

  /** A request's {@code minScore} goes on applying to BM25, so that the same documents match. */
  QueryBuilder around(QueryBuilder query, Float minScore) {
    QueryBuilder matches =
        minScore == null ? query : new FunctionScoreQueryBuilder(query).setMinScore(minScore);
    return new FunctionScoreQueryBuilder(matches, this).boostMode(CombineFunction.REPLACE);
  }

  @Override
  protected ScoreFunction doToFunction(QueryShardContext context) throws IOException {
    ShardScorer scorer = ShardScorer.of(scorings, new OpenSearchShard(context), node);
    return new ScoreFunction(CombineFunction.REPLACE) {
      @Override
      public LeafScoreFunction getLeafScoreFunction(LeafReaderContext segment) throws IOException {
        return new InSegment(scorer.segment(segment));
      }

      @Override
      public boolean needsScores() {
        return true;
      }

      @Override
      protected boolean doEquals(ScoreFunction other) {
        return this == other;
      }

      @Override
      protected int doHashCode() {
        return scorings.hashCode();
      }
    };
  }

  private static final class InSegment extends LeafScoreFunction {
    private final ShardScorer.Segment scores;

    InSegment(ShardScorer.Segment scores) {
      this.scores = scores;
    }

    @Override
    public double score(int doc, float bm25) throws IOException {
      return scores.score(doc, bm25);
    }

    @Override
    public Explanation explainScore(int doc, Explanation bm25) throws IOException {
      return scores.explain(doc, bm25);
    }
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    ScoringWire.write(out, scorings);
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    ScoringWire.describe(builder, NAME, scorings);
  }

  @Override
  public String getName() {
    return NAME;
  }

  @Override
  protected boolean doEquals(EveryMatchFunction other) {
    return scorings.equals(other.scorings);
  }

  @Override
  protected int doHashCode() {
    return scorings.hashCode();
  }
}
