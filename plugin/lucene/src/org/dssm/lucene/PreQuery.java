package org.dssm.lucene;

import java.io.IOException;
import java.util.Collection;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.BooleanClause.Occur;
import org.apache.lucene.search.BooleanQuery;
import org.apache.lucene.search.Collector;
import org.apache.lucene.search.CollectorManager;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.LeafCollector;
import org.apache.lucene.search.Matches;
import org.apache.lucene.search.Scorable;
import org.apache.lucene.search.ScoreDoc;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;
import org.apache.lucene.util.Bits;
import org.apache.lucene.util.LongHeap;
import org.apache.lucene.util.NumericUtils;

/**
 * Runs a search's query ahead of the engine, to find the window. It keeps a {@link Recording} of
 * each segment, so that the query runs only once.
 */
final class PreQuery implements Collector, CollectorManager<PreQuery, Void> {
  /** Each takes 8 to 32 bytes, until the search ends. */
  private static final int MAX_RECORDED = 500_000;

  /** A floor leaves room for ties, and for the rounding of new scores. */
  private static final float FLOOR_SHARE = 1 - 0x1p-10f;

  private final ScoreMode mode;
  private final int size;
  private final long neverSkipped;
  private final SegmentAccess access;
  private final Weight postFilter;
  private final Recording[] recordings;

  /** The window so far, with its worst hit on top. */
  private final LongHeap best;

  private long hits;
  private int recorded;
  private float floor;

  /**
   * Runs a weight that was made for {@code mode}. Only under {@code TOP_SCORES} are any matches
   * skipped.
   */
  PreQuery(
      Weight query,
      ScoreMode mode,
      int size,
      SearchScope scope,
      WindowSearcher searcher,
      SegmentAccess access)
      throws IOException {
    this.mode = mode;
    this.size = size;
    this.access = access;
    neverSkipped = mode.isExhaustive() ? Long.MAX_VALUE : Math.max(scope.counted(), size) + 1L;
    postFilter = scope.postFilter() == null ? null : searcher.filterOf(scope.postFilter());
    recordings = new Recording[searcher.getIndexReader().leaves().size()];
    best = new LongHeap(size);

    BooleanQuery.Builder inScope = new BooleanQuery.Builder();
    inScope.add(new WeightQuery(query), Occur.MUST).add(scope.whole(), Occur.FILTER);
    searcher.search(inScope.build(), (CollectorManager<PreQuery, Void>) this);
  }

  /** The window's hits, in no order. */
  ScoreDoc[] window() {
    ScoreDoc[] window = new ScoreDoc[best.size()];
    for (int i = 0; i < window.length; i++) {
      long key = best.get(i + 1);
      window[i] = new ScoreDoc(Integer.MAX_VALUE - (int) key, scoreOf(key));
    }
    return window;
  }

  /** Stands in for a weight of the same query, within the same scope. */
  Weight replaying(Weight original) {
    return new VersionedWeight(original.getQuery()) {
      @Override
      Scorer scorerOf(LeafReaderContext segment) {
        return recordings[segment.ord].replay(original, segment);
      }

      @Override
      public Explanation explain(LeafReaderContext segment, int doc) throws IOException {
        return original.explain(segment, doc);
      }

      @Override
      public Matches matches(LeafReaderContext segment, int doc) throws IOException {
        return original.matches(segment, doc);
      }
    };
  }

  @Override
  public ScoreMode scoreMode() {
    return mode;
  }

  @Override
  public LeafCollector getLeafCollector(LeafReaderContext segment) throws IOException {
    return new InSegment(segment);
  }

  /** The searcher has no threads of its own, so it asks for one collector. */
  @Override
  public PreQuery newCollector() {
    return this;
  }

  @Override
  public Void reduce(Collection<PreQuery> collectors) {
    return null;
  }

  /** Sorts by score, and then puts the earlier document above the later. */
  private static long keyOf(int doc, float score) {
    return (long) NumericUtils.floatToSortableInt(score) << 32 | Integer.MAX_VALUE - doc;
  }

  private static float scoreOf(long key) {
    return NumericUtils.sortableIntToFloat((int) (key >> 32));
  }

  private final class InSegment implements LeafCollector {
    private final int docBase;
    private final Recording recording = new Recording(floor);

    /** Null if all pass. */
    private final Bits passing;

    private Scorable scores;

    InSegment(LeafReaderContext segment) throws IOException {
      docBase = segment.docBase;
      recordings[segment.ord] = recording;
      int documents = segment.reader().maxDoc();
      passing =
          postFilter == null ? null : access.asBits(postFilter.scorerSupplier(segment), documents);
    }

    @Override
    public void setScorer(Scorable scorer) throws IOException {
      scores = scorer;
      if (floor > 0) {
        scores.setMinCompetitiveScore(floor);
      }
    }

    @Override
    public void collect(int doc) throws IOException {
      // Aggregations see a match that the post_filter rejects. The team's rules may fail on it.
      if (passing != null && !passing.get(doc)) {
        record(doc, Recording.UNSCORED);
        return;
      }
      float score = scores.score();
      if (score < floor) {
        return;
      }
      record(doc, score);
      best.insertWithOverflow(keyOf(docBase + doc, score));
      if (++hits > neverSkipped) {
        skipBelow(FLOOR_SHARE * scoreOf(best.top()));
      }
    }

    private void record(int doc, float score) {
      if (recorded < MAX_RECORDED) {
        recorded++;
        recording.add(doc, score);
      } else {
        recording.raiseFloor(Float.POSITIVE_INFINITY);
      }
    }

    private void skipBelow(float score) throws IOException {
      if (score > floor) {
        floor = score;
        recording.raiseFloor(floor);
        scores.setMinCompetitiveScore(floor);
      }
    }
  }
}
