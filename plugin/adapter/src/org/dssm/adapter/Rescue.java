package org.dssm.adapter;

import java.util.List;
import java.util.Map;
import org.apache.lucene.search.TotalHits;
import org.dssm.core.Stats;
import org.dssm.core.deployment.Deployment;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.RerankOptions;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.action.support.ContextPreservingActionListener;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.SearchHits;
import org.opensearch.search.builder.SearchSourceBuilder;

/**
 * Stands between a search and its caller. If the search finds nothing, it is run again, widened. If
 * that fails, or finds nothing either, the caller gets the first answer.
 *
 * @param again a copy of the search as it came, marked as a rescue
 */
record Rescue(
    SearchRequest again,
    List<IndexId> indexes,
    Coordinator coordinator,
    ActionListener<SearchResponse> caller)
    implements ActionListener<SearchResponse> {
  private static final TotalHits NONE = new TotalHits(0, TotalHits.Relation.EQUAL_TO);

  /**
   * Returns who is to get a search's answer: a rescue, if it may need one. Call it before anything
   * changes the request. The second search runs as the same user.
   */
  static ActionListener<SearchResponse> before(
      ActionListener<SearchResponse> caller,
      SearchRequest request,
      List<IndexId> indexes,
      Deployment deployment,
      Coordinator coordinator) {
    SearchSourceBuilder source = request.source();
    if (source == null || RerankExt.isRescue(source)) {
      return caller;
    }
    RerankOptions options = RerankExt.optionsOf(source).over(deployment.options());
    if (!Boolean.TRUE.equals(options.rescue()) || EngineSearch.isCrossCluster(request)) {
      return caller;
    }
    SearchRequest again = SearchCopies.of(request).source(SearchCopies.of(source));
    RerankExt.markAsRescue(again.source());
    return ContextPreservingActionListener.wrapPreservingContext(
        new Rescue(again, indexes, coordinator, caller), coordinator.threads());
  }

  @Override
  public void onResponse(SearchResponse first) {
    if (!foundNothing(again.source(), first) || !coordinator.canRescue(again, indexes)) {
      caller.onResponse(first);
      return;
    }
    ActionListener<SearchResponse> listener =
        new ActionListener<>() {
          @Override
          public void onResponse(SearchResponse second) {
            respondWithBetter(first, second);
          }

          @Override
          public void onFailure(Exception cause) {
            failed(cause);
            caller.onResponse(first);
          }
        };
    Responses.retain(first);
    ActionListener<SearchResponse> releasing =
        ActionListener.runAfter(listener, () -> Responses.release(first));
    coordinator.actions().execute(Dialect.SEARCH, again, releasing);
  }

  @Override
  public void onFailure(Exception cause) {
    caller.onFailure(cause);
  }

  /** An empty page after the last is not that. Nor is an answer that may be incomplete. */
  static boolean foundNothing(SearchSourceBuilder source, SearchResponse response) {
    SearchHits hits = response.getHits();
    boolean cutShort = response.isTimedOut() || Boolean.TRUE.equals(response.isTerminatedEarly());
    if (hits.getHits().length > 0 || cutShort || response.getFailedShards() > 0) {
      return false;
    }
    if (hits.getTotalHits() != null) {
      return NONE.equals(hits.getTotalHits());
    }
    return source.from() <= 0 && source.searchAfter() == null && source.size() != 0;
  }

  private void respondWithBetter(SearchResponse first, SearchResponse second) {
    boolean hasFailed = second.getFailedShards() > 0;
    if (hasFailed) {
      failed(new IllegalStateException(second.getShardFailures()[0].reason()));
    }
    if (hasFailed || foundNothing(again.source(), second)) {
      caller.onResponse(first);
      return;
    }
    coordinator.node().stats().rescued.increment();
    // The UBI plugin writes a response's ext itself.
    boolean isLogged = Ubi.queryLog(again.source()) != null;
    Map<String, Object> facts = isLogged ? Map.of() : Map.of("rescued", true);
    Responses.send(Responses.with(second, second.getHits(), facts), caller);
  }

  private void failed(Exception cause) {
    Stats stats = coordinator.node().stats();
    stats.rescueErrors.increment();
    stats.warn("a search could not be rescued, and has no hits", cause);
  }
}
