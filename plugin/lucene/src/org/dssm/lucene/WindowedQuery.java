package org.dssm.lucene;

import java.io.IOException;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Objects;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.BooleanClause;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.QueryVisitor;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Weight;
import org.apache.lucene.util.Bits;
import org.dssm.core.search.Window;

/** Matches what the query text's clause does, and reranks the hits of a {@link Window}. */
public final class WindowedQuery extends Query {
  private final Query text;
  private final List<Query> conditions;
  private final Window window;
  private final ShardScorer scorer;

  public WindowedQuery(Query text, List<Query> conditions, Window window, ShardScorer scorer) {
    this.text = text;
    this.conditions = conditions;
    this.window = window;
    this.scorer = scorer;
  }

  @Override
  public Query rewrite(IndexSearcher searcher) throws IOException {
    Query rewritten = text.rewrite(searcher);
    return rewritten == text ? this : new WindowedQuery(rewritten, conditions, window, scorer);
  }

  @Override
  public Weight createWeight(IndexSearcher searcher, ScoreMode mode, float boost)
      throws IOException {
    if (!mode.needsScores()) {
      return text.createWeight(searcher, mode, boost);
    }
    List<Weight> ofConditions = new ArrayList<>();
    for (Query condition : conditions) {
      Query rewritten = searcher.rewrite(condition);
      ofConditions.add(searcher.createWeight(rewritten, ScoreMode.COMPLETE_NO_SCORES, 1));
    }
    // The survey saw the text's scores with no boost from around it.
    Weight ofText = text.createWeight(searcher, mode, 1);
    return new RescoringWeight(this, ofText) {
      @Override
      Rescoring in(LeafReaderContext segment) throws IOException {
        return new InSegment(segment, ofConditions, boost);
      }
    };
  }

  private final class InSegment implements Rescoring {
    private final ShardScorer.Segment scores;
    private final List<Bits> meetsCondition = new ArrayList<>();
    private final float boost;
    private int lastDoc = -1;
    private float lastScore;

    InSegment(LeafReaderContext segment, List<Weight> ofConditions, float boost)
        throws IOException {
      scores = scorer.segment(segment);
      for (Weight condition : ofConditions) {
        meetsCondition.add(scorer.matches(condition, segment));
      }
      this.boost = boost;
    }

    @Override
    public float score(int doc, float textScore) throws IOException {
      if (!window.holds(textScore)) {
        return boost * textScore;
      }
      if (doc != lastDoc) { // A sort asks for a score several times.
        lastDoc = doc;
        lastScore = Math.min(boost * inWindow(doc, textScore), Float.MAX_VALUE);
      }
      return lastScore;
    }

    @Override
    public float maxScore(float maxTextScore) {
      return Math.min(boost * window.maxScore(maxTextScore), Float.MAX_VALUE);
    }

    @Override
    public float leastTextScore(float leastScore) {
      float unboosted = boost > 0 ? Math.nextDown(leastScore / boost) : 0;
      return Math.max(Math.min(unboosted, window.leastScore()), 0);
    }

    @Override
    public Explanation explain(int doc, Explanation ofText) throws IOException {
      float textScore = ofText.getValue().floatValue();
      Explanation own = window.holds(textScore) ? explainInWindow(doc, ofText) : ofText;
      float boosted = boost * own.getValue().floatValue();
      return boost == 1
          ? own
          : Explanation.match(boosted, "product of:", own, Explanation.match(boost, "boost"));
    }

    private float inWindow(int doc, float textScore) throws IOException {
      if (window.deals().isEmpty()) {
        return scores.score(doc, textScore);
      }
      Window.Deal deal = dealOf(doc);
      return deal == null ? textScore : deal.textScoreFor(scores.score(doc, textScore));
    }

    private Explanation explainInWindow(int doc, Explanation ofText) throws IOException {
      if (window.deals().isEmpty()) {
        return scores.explain(doc, ofText);
      }
      Window.Deal deal = dealOf(doc);
      if (deal == null) {
        return ofText;
      }
      Explanation byModel = scores.explain(doc, ofText);
      return Explanation.match(
          deal.textScoreFor(byModel.getValue().floatValue()),
          "dssm: the text score of the same rank among the hits that the rules treat alike, by:",
          byModel);
    }

    /** Null if the survey saw none of the document's peers. */
    private Window.Deal dealOf(int doc) {
      BitSet met = new BitSet();
      for (int i = 0; i < meetsCondition.size(); i++) {
        met.set(i, meetsCondition.get(i).get(doc));
      }
      return window.deals().get(met);
    }
  }

  @Override
  public void visit(QueryVisitor visitor) {
    text.visit(visitor.getSubVisitor(BooleanClause.Occur.MUST, this));
  }

  @Override
  public String toString(String field) {
    return "dssm(" + text.toString(field) + ")";
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof WindowedQuery that && text.equals(that.text) && scorer == that.scorer;
  }

  @Override
  public int hashCode() {
    return Objects.hash(text, window);
  }
}
