package org.dssm.adapter;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.SearchHits;
import org.opensearch.search.aggregations.InternalAggregations;
import org.opensearch.search.internal.InternalSearchResponse;
import org.opensearch.search.profile.SearchProfileShardResults;

/** Keeps and changes search responses. Only Elasticsearch counts the references to them. */
final class Responses {
  private Responses() {}

  /** Keeps a response whole after its listener has returned, until {@link #release}. */
  static void retain(SearchResponse response) {}

  static void release(SearchResponse response) {}

  /** The same hits, which outlive their response. */
  static SearchHits detached(SearchHits hits) {
    return hits;
  }

  /** Hands over a response that {@link #with} has made. */
  static void send(SearchResponse response, ActionListener<SearchResponse> caller) {
    ActionListener.completeWith(caller, () -> response);
  }

  /** A copy with other hits, which also says these things in {@code ext.dssm}. */
  static SearchResponse with(SearchResponse response, SearchHits hits, Map<String, Object> facts) {
    List<SearchExtBuilder> ext =
        new ArrayList<>(response.getInternalResponse().getSearchExtBuilders());
    if (!facts.isEmpty()) {
      RerankExt.note(ext, facts);
    }
    var profile = response.getProfileResults();
    return new SearchResponse(
        new InternalSearchResponse(
            hits,
            (InternalAggregations) response.getAggregations(),
            response.getSuggest(),
            profile.isEmpty() ? null : new SearchProfileShardResults(profile),
            response.isTimedOut(),
            response.isTerminatedEarly(),
            response.getNumReducePhases(),
            ext),
        response.getScrollId(),
        response.getTotalShards(),
        response.getSuccessfulShards(),
        response.getSkippedShards(),
        response.getTook().millis(),
        response.getPhaseTook(),
        response.getShardFailures(),
        response.getClusters(),
        response.pointInTimeId());
  }
}
