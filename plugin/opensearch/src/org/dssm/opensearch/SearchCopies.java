package org.dssm.opensearch;

import java.util.List;
import java.util.Map;
import java.util.Set;
import org.dssm.core.Json;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.ingest.IngestDocument;
import org.opensearch.script.Script;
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

  /** It has no query yet, may see the same documents as the original, and doesn't count them. */
  static SearchSourceBuilder inScope(SearchSourceBuilder source) {
    SearchSourceBuilder copy = new SearchSourceBuilder().trackTotalHits(false);
    copy.postFilter(source.postFilter()).pointInTimeBuilder(source.pointInTimeBuilder());
    copy.timeout(source.timeout()).terminateAfter(source.terminateAfter());
    Map<String, Object> derived = source.getDerivedFieldsObject();
    for (String name : derived == null ? Set.<String>of() : derived.keySet()) {
      Json field = new Json("derived", derived).get(name);
      copy.derivedField(
          name, field.get("type").string(), Script.parse(field.get("script").value()));
    }
    return copy;
  }

  /** It finds the same hits, and shows them in the same way, but works out nothing else. */
  static SearchSourceBuilder forHits(SearchSourceBuilder source) {
    SearchSourceBuilder copy = inScope(source).query(source.query());
    if (source.minScore() != null) {
      copy.minScore(source.minScore());
    }
    source.indexBoosts().forEach(boost -> copy.indexBoost(boost.getIndex(), boost.getBoost()));
    each(source.sorts()).forEach(copy::sort);
    each(source.rescores()).forEach(copy::addRescorer);
    each(source.docValueFields()).forEach(one -> copy.docValueField(one.field, one.format));
    each(source.fetchFields()).forEach(one -> copy.fetchField(one.field, one.format));
    each(source.scriptFields())
        .forEach(one -> copy.scriptField(one.fieldName(), one.script(), one.ignoreFailure()));
    copy.fetchSource(source.fetchSource()).storedFields(source.storedFields());
    copy.highlighter(source.highlighter()).explain(source.explain()).version(source.version());
    copy.includeNamedQueriesScores(source.includeNamedQueriesScore());
    return copy.seqNoAndPrimaryTerm(source.seqNoAndPrimaryTerm());
  }

  private static <T> List<T> each(List<T> orNull) {
    return orNull == null ? List.of() : orNull;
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
