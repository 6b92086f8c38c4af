package org.dssm.lucene;

import java.io.IOException;
import java.util.List;
import java.util.function.Supplier;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.BooleanClause.Occur;
import org.apache.lucene.search.BooleanQuery;
import org.apache.lucene.search.BoostQuery;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.MatchAllDocsQuery;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.QueryVisitor;
import org.apache.lucene.search.ScoreDoc;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Weight;
import org.dssm.core.search.Search;

/**
 * Matches what the team's query does, with reranked scores, so that a sort or a collapse sees
 * those. A pre-query on the shard finds the window.
 */
public final class RerankedQuery extends Query {
  private final Query original;
  private final Stage stage;

  /** What all the rewritten forms of one query share. */
  private static final class Stage {
    final WindowScorer scorer;
    final int size;

    /** All that the engine has a hit match. Null in a phase that only gathers statistics. */
    Supplier<List<Query>> scope;

    private Window window;

    Stage(WindowScorer scorer, int size) {
      this.scorer = scorer;
      this.size = size;
    }

    synchronized Window window(Query original, IndexSearcher searcher, float boost)
        throws IOException {
      if (window == null) {
        BooleanQuery.Builder preQuery = new BooleanQuery.Builder();
        preQuery.add(new BoostQuery(original, boost), Occur.MUST);
        scope.get().forEach(filter -> preQuery.add(filter, Occur.FILTER));
        ScoreDoc[] hits =
            new WindowSearcher(searcher, null).search(preQuery.build(), size).scoreDocs;
        window = scorer.window(hits, searcher, boost);
      }
      return window;
    }
  }

  /** {@code size} is the window's, or {@link Search#EVERY_MATCH}. */
  public RerankedQuery(Query original, WindowScorer scorer, int size) {
    this(original, new Stage(scorer, size));
  }

  private RerankedQuery(Query original, Stage stage) {
    this.original = original;
    this.stage = stage;
  }

  /**
   * Tells any such query within a search's own what else a hit must match: the search's whole
   * query, with the filters of its alias and its user, and any {@code post_filter}.
   */
  public static void showScope(Query whole, Supplier<List<Query>> scope) {
    whole.visit(
        new QueryVisitor() {
          @Override
          public boolean acceptField(String field) {
            return false;
          }

          @Override
          public QueryVisitor getSubVisitor(Occur occur, Query parent) {
            if (parent instanceof RerankedQuery reranked) {
              reranked.stage.scope = scope;
            }
            boolean mayHoldOne =
                parent instanceof BooleanQuery
                    || parent instanceof BoostQuery
                    || WindowSearcher.isHybrid(parent);
            return mayHoldOne ? this : EMPTY_VISITOR;
          }
        });
  }

  @Override
  @SuppressWarnings("deprecation") // Lucene 9 has no shared instance.
  public Query rewrite(IndexSearcher searcher) throws IOException {
    if (searcher instanceof WindowSearcher) { // Within the pre-query's filter, it has no part.
      return new MatchAllDocsQuery();
    }
    Query rewritten = original.rewrite(searcher);
    return rewritten == original ? this : new RerankedQuery(rewritten, stage);
  }

  @Override
  public Weight createWeight(IndexSearcher searcher, ScoreMode mode, float boost)
      throws IOException {
    Weight ofOriginal = original.createWeight(searcher, mode, boost);
    if (!mode.needsScores() || stage.scope == null || boost == 0) {
      return ofOriginal;
    }
    Window window =
        stage.size == Search.EVERY_MATCH ? null : stage.window(original, searcher, boost);
    return new RescoringWeight(this, ofOriginal) {
      @Override
      Rescoring in(LeafReaderContext segment) throws IOException {
        return window == null
            ? new OfEveryMatch(stage.scorer, searcher, segment, boost)
            : new OfWindow(window, stage.scorer, searcher, segment.docBase, boost);
      }
    };
  }

  private record OfWindow(
      Window window, WindowScorer scorer, IndexSearcher searcher, int docBase, float boost)
      implements Rescoring {
    @Override
    public float score(int doc, float original) {
      return window.score(docBase + doc, original);
    }

    @Override
    public float maxScore(float maxOriginal) {
      return maxOriginal < window.leastInside()
          ? window.scoreOutside(maxOriginal)
          : Float.MAX_VALUE;
    }

    @Override
    public float leastOriginal(float leastScore) {
      return leastScore > window.scoreOutside(window.leastInside()) ? window.leastInside() : 0;
    }

    @Override
    public Explanation explain(int doc, Explanation original) throws IOException {
      if (window.holds(docBase + doc)) {
        return scorer.explain(docBase + doc, searcher, original, boost);
      }
      float score = window.scoreOutside(original.getValue().floatValue());
      return Explanation.match(score, scorer.explainOutside(original).getDescription(), original);
    }
  }

  private static final class OfEveryMatch implements Rescoring {
    private final WindowScorer scorer;
    private final IndexSearcher searcher;
    private final ShardScorer.Segment scores;
    private final float boost;
    private int lastDoc = -1;
    private float lastScore;

    OfEveryMatch(
        WindowScorer scorer, IndexSearcher searcher, LeafReaderContext segment, float boost)
        throws IOException {
      this.scorer = scorer;
      this.searcher = searcher;
      this.boost = boost;
      scores = scorer.scorer().segment(segment);
    }

    @Override
    public float score(int doc, float original) throws IOException {
      if (doc != lastDoc) { // A sort asks for a score several times.
        lastDoc = doc;
        lastScore = boost * scores.score(doc, original / boost);
      }
      return lastScore;
    }

    @Override
    public float maxScore(float maxOriginal) {
      return Float.MAX_VALUE;
    }

    @Override
    public float leastOriginal(float leastScore) {
      return 0;
    }

    @Override
    public Explanation explain(int doc, Explanation original) throws IOException {
      return scorer.explain(scores.docBase + doc, searcher, original, boost);
    }
  }

  @Override
  public void visit(QueryVisitor visitor) {
    original.visit(visitor.getSubVisitor(Occur.MUST, this));
  }

  @Override
  public String toString(String field) {
    return "dssm(" + original.toString(field) + ")";
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof RerankedQuery that
        && original.equals(that.original)
        && stage == that.stage;
  }

  @Override
  public int hashCode() {
    return original.hashCode();
  }
}
