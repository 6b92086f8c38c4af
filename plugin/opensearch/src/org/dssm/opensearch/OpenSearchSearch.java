package org.dssm.opensearch;

import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.Clause;
import org.dssm.core.search.Additions;
import org.dssm.core.search.Scoring;
import org.dssm.core.search.Search;
import org.opensearch.action.search.SearchAction;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.index.query.DisMaxQueryBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.pipeline.PipelinedRequest;

/** Changes, copies and runs a search request, as the core decides. */
public final class OpenSearchSearch extends OpenSearchRequest implements Search {
  private final NodeServices node;
  private final Actions actions;

  public OpenSearchSearch(
      SearchRequest request, NamedXContentRegistry registry, NodeServices node, Actions actions) {
    super(request, registry);
    this.node = node;
    this.actions = actions;
  }

  static boolean isCrossCluster(SearchRequest request) {
    if (Arrays.stream(request.indices()).anyMatch(IndexId::isRemote)) {
      return true;
    }
    if (request.remoteAddress() == null && !(request instanceof PipelinedRequest)) {
      return false;
    }
    // The engine shows whose part this is only in a request's description.
    SearchRequest bare = new SearchRequest(request).source(new SearchSourceBuilder());
    return !bare.toString().contains("localClusterAlias=null");
  }

  @Override
  public boolean isCrossCluster() {
    return isCrossCluster(request);
  }

  @Override
  public boolean hasBody() {
    return source != null;
  }

  @Override
  public RerankOptions options() {
    return RerankExt.optionsOf(source);
  }

  @Override
  public QueryLog queryLog() {
    return Ubi.queryLog(source);
  }

  @Override
  public void bypassRequestCache() {
    request.requestCache(false);
  }

  @Override
  public boolean isRescue() {
    return RerankExt.isRescue(source);
  }

  @Override
  public Clause withAdditions(Clause clause, Additions additions) {
    DisMaxQueryBuilder either = new DisMaxQueryBuilder().add(OpenSearchClause.queryOf(clause));
    return new OpenSearchClause(
        either.add(new AddedQuery(additions, source.query(), node)), registry);
  }

  @Override
  public void replaceQuery(Clause query) {
    source.query(OpenSearchClause.queryOf(query));
  }

  @Override
  public void rerankWindow(List<Scoring> scorings, int window) {
    boolean explained = Boolean.TRUE.equals(source.explain());
    source.addRescorer(new WindowRescorer(scorings, explained, node).windowSize(window));
  }

  @Override
  public void rerankEveryMatch(List<Scoring> scorings) {
    source.query(new EveryMatchFunction(scorings, node).around(source.query(), source.minScore()));
  }

  /** The team's own request processors have already run, and UBI must log the search once. */
  @Override
  public Search firstHits(int count) {
    SearchSourceBuilder lean = SearchCopies.of(source);
    lean.from(0).size(count).trackTotalHits(false).ext(List.of()).suggest(null);
    lean.searchPipelineSource(null).pipeline(null);
    SearchRequest copy =
        new SearchRequest(request)
            .source(lean)
            .pipeline(SearchPipeline.NONE)
            .allowPartialSearchResults(false);
    return new OpenSearchSearch(copy, registry, node, actions);
  }

  @Override
  public CompletableFuture<List<Hit>> run() {
    CompletableFuture<List<Hit>> hits = new CompletableFuture<>();
    actions.execute(
        SearchAction.INSTANCE,
        request,
        ActionListener.wrap(
            response -> hits.complete(OpenSearchHit.allOf(response)), hits::completeExceptionally));
    return hits;
  }
}
