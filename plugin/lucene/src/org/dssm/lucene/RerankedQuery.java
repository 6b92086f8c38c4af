package org.dssm.lucene;

import java.io.IOException;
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

    /** Null in a phase that only gathers statistics. */
    Supplier<SearchScope> scope;

    private PreQuery preQuery;
    private Window window;

    Stage(WindowScorer scorer, int size) {
      this.scorer = scorer;
      this.size = size;
    }

    /** The pre-query runs the search's own weight, unless the search skips by another order. */
    synchronized void findWindow(
        Query query, Weight original, IndexSearcher searcher, ScoreMode mode, float boost)
        throws IOException {
      if (window != null) {
        return;
      }
      WindowSearcher beside = new WindowSearcher(searcher, null);
      SegmentAccess access = scorer.scorer().access();
      if (canReplay(mode)) {
        preQuery = new PreQuery(original, mode, size, scope.get(), beside, access);
      } else {
        Weight own = beside.createWeight(query, ScoreMode.TOP_SCORES, boost);
        preQuery =
            new PreQuery(own, ScoreMode.TOP_SCORES, size, scope.get().uncounted(), beside, access);
      }
      window = scorer.window(preQuery.window(), searcher, boost);
    }
  }

  private static boolean canReplay(ScoreMode mode) {
    return mode == ScoreMode.COMPLETE || mode == ScoreMode.TOP_SCORES;
  }

  /** {@code size} is the window's, or {@link Search#EVERY_MATCH}. */
  public RerankedQuery(Query original, WindowScorer scorer, int size) {
    this(original, new Stage(scorer, size));
  }

  private RerankedQuery(Query original, Stage stage) {
    this.original = original;
    this.stage = stage;
  }

  /** Tells any such query within a search's own what else a hit must match. */
  public static void showScope(Query whole, Supplier<SearchScope> scope) {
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
    if (stage.size == Search.EVERY_MATCH) {
      return new RescoringWeight(ofOriginal) {
        @Override
        Rescoring in(LeafReaderContext segment) throws IOException {
          return new OfEveryMatch(stage.scorer, searcher, segment, boost);
        }
      };
    }

    stage.findWindow(original, ofOriginal, searcher, mode, boost);
    Weight matches = canReplay(mode) ? stage.preQuery.replaying(ofOriginal) : ofOriginal;
    return new RescoringWeight(matches) {
      @Override
      Rescoring in(LeafReaderContext segment) {
        return new OfWindow(stage.window, stage.scorer, searcher, segment.docBase, boost);
      }
    };
  }

  private abstract class RescoringWeight extends WrappingWeight {
    private final Weight matches;

    RescoringWeight(Weight matches) {
      super(RerankedQuery.this, matches, null);
      this.matches = matches;
    }

    @Override
    abstract Rescoring in(LeafReaderContext segment) throws IOException;

    @Override
    public Explanation explain(LeafReaderContext segment, int doc) throws IOException {
      Explanation ofOriginal = matches.explain(segment, doc);
      return ofOriginal.isMatch() ? in(segment).explain(doc, ofOriginal) : ofOriginal;
    }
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
      return window.leastOriginal(leastScore);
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
