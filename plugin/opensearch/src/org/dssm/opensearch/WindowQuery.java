package org.dssm.opensearch;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.apache.lucene.search.Query;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.RequestShape;
import org.dssm.core.search.Scoring;
import org.dssm.core.search.Window;
import org.dssm.lucene.ShardScorer;
import org.dssm.lucene.WindowedQuery;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.AbstractQueryBuilder;
import org.opensearch.index.query.InnerHitContextBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryRewriteContext;
import org.opensearch.index.query.QueryShardContext;

/**
 * The query {@code dssm}: reranks a window inside the query, where sorts, collapsing and the team's
 * rules see the new scores. Its survey runs as the coordinator rewrites the search.
 */
final class WindowQuery extends AbstractQueryBuilder<WindowQuery> {
  static final String NAME = RequestShape.STAGE_NAME;

  private final QueryBuilder text;
  private final List<QueryBuilder> conditions;
  private final List<Scoring> scorings;
  private final NodeServices node;

  /** Starts the survey. It is null once that has been done. */
  private final Supplier<CompletableFuture<Window>> survey;

  /** It never fails, and is done before the search leaves the coordinator. */
  private final CompletableFuture<Window> window;

  WindowQuery(
      QueryBuilder text,
      List<QueryBuilder> conditions,
      List<Scoring> scorings,
      NodeServices node,
      Supplier<CompletableFuture<Window>> survey) {
    this.text = text;
    this.conditions = conditions;
    this.scorings = scorings;
    this.node = node;
    this.survey = survey;
    window = new CompletableFuture<>();
  }

  WindowQuery(StreamInput in, NodeServices node) throws IOException {
    super(in);
    text = in.readNamedWriteable(QueryBuilder.class);
    conditions = in.readNamedWriteableList(QueryBuilder.class);
    scorings = ScoringWire.read(in);
    window = CompletableFuture.completedFuture(ScoringWire.readWindow(in));
    this.node = node;
    survey = null;
  }

  private WindowQuery(
      WindowQuery earlier,
      QueryBuilder text,
      List<QueryBuilder> conditions,
      CompletableFuture<Window> window) {
    this.text = text;
    this.conditions = conditions;
    this.window = window;
    scorings = earlier.scorings;
    node = earlier.node;
    survey = null;
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    out.writeNamedWriteable(text);
    out.writeNamedWriteableList(conditions);
    ScoringWire.write(out, scorings);
    ScoringWire.writeWindow(out, window.getNow(Window.EMPTY));
  }

  @Override
  protected QueryBuilder doRewrite(QueryRewriteContext context) throws IOException {
    if (survey != null) {
      CompletableFuture<Window> surveyed = new CompletableFuture<>();
      context.registerAsyncAction(
          (client, listener) ->
              survey.get().thenApply(surveyed::complete).thenRun(() -> listener.onResponse(null)));
      return new WindowQuery(this, text, conditions, surveyed);
    }
    QueryBuilder rewrittenText = text.rewrite(context);
    List<QueryBuilder> rewritten = rewriteAll(conditions, context);
    boolean isSame = rewrittenText == text && rewritten == conditions;
    return isSame ? this : new WindowQuery(this, rewrittenText, rewritten, window);
  }

  /** Returns the same list if none of them changes. */
  static List<QueryBuilder> rewriteAll(List<QueryBuilder> queries, QueryRewriteContext context)
      throws IOException {
    List<QueryBuilder> rewritten = new ArrayList<>();
    boolean changed = false;
    for (QueryBuilder query : queries) {
      QueryBuilder one = query.rewrite(context);
      changed |= one != query;
      rewritten.add(one);
    }
    return changed ? rewritten : queries;
  }

  @Override
  protected Query doToQuery(QueryShardContext context) throws IOException {
    List<Query> ofConditions = new ArrayList<>();
    for (QueryBuilder condition : conditions) {
      ofConditions.add(condition.toQuery(context));
    }
    ShardScorer scorer = ShardScorer.of(scorings, new OpenSearchShard(context), node);
    return new WindowedQuery(
        text.toQuery(context), ofConditions, window.getNow(Window.EMPTY), scorer);
  }

  @Override
  protected void extractInnerHitBuilders(Map<String, InnerHitContextBuilder> innerHits) {
    InnerHitContextBuilder.extractInnerHits(text, innerHits);
  }

  /** Slow logs and the UBI plugin get the team's own clause. */
  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    builder.startObject("bool").field("must", text).endObject();
  }

  @Override
  protected boolean doEquals(WindowQuery other) {
    return text.equals(other.text) && scorings.equals(other.scorings) && window == other.window;
  }

  @Override
  protected int doHashCode() {
    return Objects.hash(text, scorings);
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }
}
