package org.dssm.adapter;

import java.io.IOException;
import java.util.Map;
import java.util.Objects;
import org.apache.lucene.search.Query;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.RequestShape;
import org.dssm.lucene.RerankedQuery;
import org.dssm.lucene.WindowScorer;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.InnerHitContextBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;

/** The query {@code dssm}: reranks inside the query, where a sort or a collapse sees the scores. */
final class WindowQuery extends Bases.OfQuery<WindowQuery> {
  static final String NAME = RequestShape.STAGE_NAME;

  private final QueryBuilder original;
  private final Stage stage;
  private final int window;
  private final NodeServices node;

  WindowQuery(QueryBuilder original, Stage stage, int window, NodeServices node) {
    this.original = original;
    this.stage = stage;
    this.window = window;
    this.node = node;
  }

  WindowQuery(StreamInput in, NodeServices node) throws IOException {
    super(in);
    original = in.readNamedWriteable(QueryBuilder.class);
    stage = Stage.read(in);
    window = in.readInt();
    this.node = node;
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    out.writeNamedWriteable(original);
    stage.writeTo(out);
    out.writeInt(window);
  }

  @Override
  protected QueryBuilder doRewrite(QueryRewriteContext context) throws IOException {
    QueryBuilder newOriginal = original.rewrite(context);
    Stage newStage = stage.rewrite(context);
    boolean isSame = newOriginal == original && newStage == stage;
    return isSame ? this : new WindowQuery(newOriginal, newStage, window, node);
  }

  @Override
  Query onShard(QueryShardContext context) throws IOException {
    // The original comes last, so that a named query is its own and not a copy's.
    WindowScorer scorer = stage.onShard(context, node, window);
    return new RerankedQuery(original.toQuery(context), scorer, window);
  }

  @Override
  protected void extractInnerHitBuilders(Map<String, InnerHitContextBuilder> innerHits) {
    InnerHitContextBuilder.extractInnerHits(original, innerHits);
  }

  /** Slow logs get a query that the engine can run without the plugin. */
  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    builder.startObject("bool").field("must", original).endObject();
  }

  @Override
  protected boolean doEquals(WindowQuery other) {
    return original.equals(other.original) && stage.equals(other.stage) && window == other.window;
  }

  @Override
  protected int doHashCode() {
    return Objects.hash(original, stage, window);
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }
}
