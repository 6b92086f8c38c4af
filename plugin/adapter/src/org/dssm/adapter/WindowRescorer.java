package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.TopDocs;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.RequestShape;
import org.dssm.core.search.Scoring;
import org.dssm.lucene.ShardScorer;
import org.dssm.lucene.WindowScorer;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.search.rescore.RescoreContext;
import org.opensearch.search.rescore.Rescorer;
import org.opensearch.search.rescore.RescorerBuilder;

/** The rescorer {@code dssm}: raises the scores of each shard's top window. */
final class WindowRescorer extends Bases.OfRescorer<WindowRescorer> {
  static final String NAME = RequestShape.STAGE_NAME;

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
    this.scorings = ScoringWire.read(in);
    this.explained = in.readBoolean();
    this.node = node;
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    ScoringWire.write(out, scorings);
    out.writeBoolean(explained);
  }

  @Override
  protected RescoreContext innerBuildContext(int window, QueryShardContext context)
      throws IOException {
    // A window above the index's own limit would fail the search.
    int allowed = Math.min(window, context.getIndexSettings().getMaxRescoreWindow());
    ShardScorer scorer = ShardScorer.of(scorings, new EngineShard(context), node);
    return new RescoreContext(
        allowed, new OnShard(new WindowScorer(scorer, node.stats()), explained));
  }

  private record OnShard(WindowScorer scorer, boolean explained) implements Rescorer {
    @Override
    public TopDocs rescore(TopDocs top, IndexSearcher searcher, RescoreContext context)
        throws IOException {
      int window = context.getWindowSize();
      scorer.rescore(top.scoreDocs, window, searcher);
      // The engine sends these ids to the coordinator and back, and only explain reads them.
      context.setRescoredDocs(
          explained ? WindowScorer.documentsIn(top.scoreDocs, window) : Set.of());
      return top;
    }

    @Override
    public Explanation explain(
        int doc, IndexSearcher searcher, RescoreContext context, Explanation bm25)
        throws IOException {
      return context.isRescored(doc) ? scorer.explain(doc, searcher, bm25) : bm25;
    }
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    ScoringWire.describe(builder, NAME, scorings);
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
