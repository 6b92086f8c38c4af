package org.dssm.plugin;

import java.io.IOException;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.ReaderUtil;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.ScoreDoc;
import org.apache.lucene.search.TopDocs;
import org.apache.lucene.util.NumericUtils;
import org.opensearch.common.lucene.search.function.LeafScoreFunction;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.search.rescore.RescoreContext;
import org.opensearch.search.rescore.Rescorer;
import org.opensearch.search.rescore.RescorerBuilder;

/** The rescorer {@code dssm}: raises the scores of each shard's top window. */
final class WindowRescorer extends RescorerBuilder<WindowRescorer> {
  static final String NAME = "dssm";

  private final List<Scoring> scorings;
  private final boolean explained;
  private final Stats stats;

  WindowRescorer(List<Scoring> scorings, boolean explained, Stats stats) {
    this.scorings = scorings;
    this.explained = explained;
    this.stats = stats;
  }

  WindowRescorer(StreamInput in, Stats stats) throws IOException {
    super(in);
    this.scorings = in.readList(Scoring::read);
    this.explained = in.readBoolean();
    this.stats = stats;
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    out.writeList(scorings);
    out.writeBoolean(explained);
  }

  @Override
  protected RescoreContext innerBuildContext(int window, QueryShardContext context)
      throws IOException {
    // A window above the index's own limit would fail the search.
    int allowed = Math.min(window, context.getIndexSettings().getMaxRescoreWindow());
    return new RescoreContext(allowed, new OnShard(ShardScorer.of(scorings, context, stats)));
  }

  private final class OnShard implements Rescorer {
    private final ShardScorer scorer;

    OnShard(ShardScorer scorer) {
      this.scorer = scorer;
    }

    @Override
    public TopDocs rescore(TopDocs top, IndexSearcher searcher, RescoreContext context)
        throws IOException {
      long start = System.nanoTime();
      ScoreDoc[] hits = top.scoreDocs;
      int window = Math.min(context.getWindowSize(), hits.length);
      // Each hit is one long, because those sort several times faster than objects do.
      long[] keys = new long[window];
      for (int i = 0; i < window; i++) {
        keys[i] =
            (long) hits[i].doc << 32 | Integer.toUnsignedLong(Float.floatToIntBits(hits[i].score));
      }
      Arrays.sort(keys);
      Set<Integer> rescored = new HashSet<>();
      LeafReaderContext segment = null;
      LeafScoreFunction scores = null;
      for (int i = 0, end = 0; i < window; i++) {
        int doc = (int) (keys[i] >> 32);
        if (doc >= end) {
          segment = segmentOf(doc, searcher);
          end = segment.docBase + segment.reader().maxDoc();
          scores = scorer.segment(segment);
        }
        float score =
            (float) scores.score(doc - segment.docBase, Float.intBitsToFloat((int) keys[i]));
        keys[i] = (long) ~NumericUtils.floatToSortableInt(score) << 32 | doc;
        if (explained) {
          rescored.add(doc);
        }
      }
      // Scores only rise, so the window stays above the tail.
      Arrays.sort(keys);
      for (int i = 0; i < window; i++) {
        hits[i].doc = (int) keys[i];
        hits[i].score = NumericUtils.sortableIntToFloat(~(int) (keys[i] >> 32));
      }
      // The engine sends these ids to the coordinator and back, and only explain reads them.
      context.setRescoredDocs(rescored);
      stats.rescoreNanos.add(System.nanoTime() - start);
      return top;
    }

    @Override
    public Explanation explain(
        int doc, IndexSearcher searcher, RescoreContext context, Explanation bm25)
        throws IOException {
      if (!context.isRescored(doc)) {
        return bm25;
      }
      LeafReaderContext segment = segmentOf(doc, searcher);
      return scorer.segment(segment).explainScore(doc - segment.docBase, bm25);
    }
  }

  private static LeafReaderContext segmentOf(int doc, IndexSearcher searcher) {
    List<LeafReaderContext> segments = searcher.getIndexReader().leaves();
    return segments.get(ReaderUtil.subIndex(doc, segments));
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    Scoring.describe(builder, NAME, scorings);
  }

  @Override
  public RescorerBuilder<WindowRescorer> rewrite(QueryRewriteContext context) {
    return this;
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }

  @Override
  public boolean equals(Object other) {
    return super.equals(other)
        && other instanceof WindowRescorer that
        && scorings.equals(that.scorings)
        && explained == that.explained;
  }

  @Override
  public int hashCode() {
    return Objects.hash(super.hashCode(), scorings, explained);
  }
}
