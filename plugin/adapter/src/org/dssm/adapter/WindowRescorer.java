package org.dssm.adapter;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.TopDocs;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.RequestShape;
import org.dssm.lucene.WindowScorer;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.search.internal.SearchContext;
import org.opensearch.search.rescore.RescoreContext;
import org.opensearch.search.rescore.Rescorer;
import org.opensearch.search.rescore.RescorerBuilder;

/** The rescorer {@code dssm}: reranks each shard's top window. */
final class WindowRescorer extends Bases.OfRescorer<WindowRescorer> {
  static final String NAME = RequestShape.STAGE_NAME;

  private final Stage stage;
  private final boolean explained;
  private final NodeServices node;

  WindowRescorer(Stage stage, boolean explained, NodeServices node) {
    this.stage = stage;
    this.explained = explained;
    this.node = node;
  }

  WindowRescorer(StreamInput in, NodeServices node) throws IOException {
    super(in);
    this.stage = Stage.read(in);
    this.explained = in.readBoolean();
    this.node = node;
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    stage.writeTo(out);
    out.writeBoolean(explained);
  }

  @Override
  protected RescoreContext innerBuildContext(int window, QueryShardContext context)
      throws IOException {
    // A window above the index's own limit would fail the search.
    int allowed = Math.min(window, context.getIndexSettings().getMaxRescoreWindow());
    return new RescoreContext(allowed, new OnShard(context, allowed));
  }

  final class OnShard implements Rescorer {
    private final QueryShardContext shard;
    private final WindowScorer scorer;

    private SearchContext search;

    /** The team's query, without any filter that security has put around it. */
    private Query own;

    private OnShard(QueryShardContext shard, int window) throws IOException {
      this.shard = shard;
      scorer = stage.onShard(shard, node, window);
    }

    @Override
    public TopDocs rescore(TopDocs top, IndexSearcher searcher, RescoreContext context)
        throws IOException {
      int window = context.getWindowSize();
      scorer().rescore(top.scoreDocs, window, searcher);
      // The engine sends these ids to the coordinator and back, and only explain reads them.
      context.setRescoredDocs(explained ? documentsIn(top, window) : Set.of());
      return top;
    }

    @Override
    public Explanation explain(
        int doc, IndexSearcher searcher, RescoreContext context, Explanation original)
        throws IOException {
      return context.isRescored(doc)
          ? scorer().explain(doc, searcher, original, 1)
          : scorer().explainOutside(original);
    }

    /** Once the query runs, the engine refuses to build one that reads the time or has a script. */
    void beginPhase(SearchContext of) {
      search = of;
      if (own == null && of.parsedQuery() != null) {
        boolean isLost = ShardSearches.mayHaveUsersFilter(of);
        own = isLost ? builtAgain() : of.parsedQuery().query();
      }
    }

    private Query builtAgain() {
      try {
        return search.request().source().query().toQuery(shard);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    private WindowScorer scorer() {
      boolean hasOtherScores = own != null && ShardSearches.mayHaveUsersFilter(search);
      return hasOtherScores ? scorer.scoringAgainBy(own) : scorer;
    }
  }

  private static Set<Integer> documentsIn(TopDocs top, int window) {
    return Arrays.stream(top.scoreDocs)
        .limit(window)
        .map(hit -> hit.doc)
        .collect(Collectors.toSet());
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    ScoringWire.describe(builder, NAME, stage.scorings());
  }

  @Override
  public RescorerBuilder<WindowRescorer> rewrite(QueryRewriteContext context) throws IOException {
    Stage rewritten = stage.rewrite(context);
    return rewritten == stage
        ? this
        : new WindowRescorer(rewritten, explained, node).windowSize(windowSize());
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }

  @Override
  public boolean equals(Object other) {
    return super.equals(other)
        && other instanceof WindowRescorer that
        && stage.equals(that.stage)
        && explained == that.explained;
  }

  @Override
  public int hashCode() {
    return Objects.hash(super.hashCode(), stage, explained);
  }
}
