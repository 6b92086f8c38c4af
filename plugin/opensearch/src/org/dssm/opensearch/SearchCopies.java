package org.dssm.opensearch;

import java.util.List;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.ingest.IngestDocument;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.SearchHits;
import org.opensearch.search.aggregations.InternalAggregations;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.internal.InternalSearchResponse;
import org.opensearch.search.profile.SearchProfileShardResults;

/** Copies the parts of a search, where the engine's own copies leave something out or share it. */
final class SearchCopies {
  private SearchCopies() {}

  /** It shares the original's source. */
  static SearchRequest of(SearchRequest request) {
    SearchRequest copy = new SearchRequest(request).pipeline(request.pipeline());
    copy.setParentTask(request.getParentTask());
    copy.remoteAddress(request.remoteAddress());
    return copy;
  }

  /**
   * It has its own rescorers, and its own inline pipeline, which the engine empties as it reads it.
   */
  static SearchSourceBuilder of(SearchSourceBuilder source) {
    SearchSourceBuilder copy = source.shallowCopy().clearRescorers();
    if (source.searchPipelineSource() != null) {
      copy.searchPipelineSource(IngestDocument.deepCopyMap(source.searchPipelineSource()));
    }
    if (source.rescores() != null) {
      source.rescores().forEach(copy::addRescorer);
    }
    return copy;
  }

  /** It has other hits, and another {@code ext}. */
  static SearchResponse of(SearchResponse response, SearchHits hits, List<SearchExtBuilder> ext) {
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
