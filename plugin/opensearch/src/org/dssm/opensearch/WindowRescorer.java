package org.dssm.plugin;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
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
  private final NodeServices node;

  WindowRescorer(List<Scoring> scorings, boolean explained, NodeServices node) {
    this.scorings = scorings;
    this.explained = explained;
    this.node = node;
  }

  WindowRescorer(StreamInput in, NodeServices node) throws IOException {
    super(in);
    this.scorings = in.readList(Scoring::read);
    this.explained = in.readBoolean();
    this.node = node;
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
    return new RescoreContext(allowed, new OnShard(ShardScorer.of(scorings, context, node)));
  }

  /** A hit whose vector is neither stored nor cached, and its place among the window's keys. */
  private record Unencoded(int place, int doc, float bm25, ShardScorer.Segment scores) {}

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
      List<Unencoded> unencoded = new ArrayList<>();
      ShardScorer.Segment scores = null;
      for (int i = 0, end = 0; i < window; i++) {
        int doc = (int) (keys[i] >> 32);
        float bm25 = Float.intBitsToFloat((int) keys[i]);
        if (doc >= end) {
          LeafReaderContext segment = segmentOf(doc, searcher);
          end = segment.docBase + segment.reader().maxDoc();
          scores = scorer.segment(segment);
        }
        float cosine = scores.knownCosine(doc - scores.docBase);
        if (Float.isNaN(cosine)) {
          unencoded.add(new Unencoded(i, doc, bm25, scores));
        } else {
          keys[i] = keyByScore(scorer.mix().score(bm25, cosine), doc);
        }
        if (explained) {
          rescored.add(doc);
        }
      }
      // Best first, so that a budget which runs out leaves the least likely hits.
      unencoded.sort(Comparator.comparingDouble(Unencoded::bm25).reversed());
      for (Unencoded hit : unencoded) {
        float cosine = hit.scores.encodedCosine(hit.doc - hit.scores.docBase);
        keys[hit.place] = keyByScore(scorer.mix().score(hit.bm25, cosine), hit.doc);
      }
      // Scores only rise, so the window stays above the tail.
      Arrays.sort(keys);
      for (int i = 0; i < window; i++) {
        hits[i].doc = (int) keys[i];
        hits[i].score = NumericUtils.sortableIntToFloat(~(int) (keys[i] >> 32));
      }
      // The engine sends these ids to the coordinator and back, and only explain reads them.
      context.setRescoredDocs(rescored);
      node.stats().rescoreNanos.add(System.nanoTime() - start);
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

  /** Sorts the best score first, and ties by document. */
  private static long keyByScore(float score, int doc) {
    return (long) ~NumericUtils.floatToSortableInt(score) << 32 | doc;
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
