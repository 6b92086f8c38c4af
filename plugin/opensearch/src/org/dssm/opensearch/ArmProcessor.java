package org.dssm.plugin;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.action.support.ContextPreservingActionListener;
import org.opensearch.common.document.DocumentField;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.SearchHit;
import org.opensearch.search.SearchHits;
import org.opensearch.search.aggregations.InternalAggregations;
import org.opensearch.search.internal.InternalSearchResponse;
import org.opensearch.search.pipeline.AbstractProcessor;
import org.opensearch.search.pipeline.PipelineProcessingContext;
import org.opensearch.search.pipeline.SearchResponseProcessor;
import org.opensearch.search.profile.SearchProfileShardResults;

/** {@code dssm_arm}: names the arm in a response, and puts an interleaved page in its place. */
final class ArmProcessor extends AbstractProcessor implements SearchResponseProcessor {
  static final String TYPE = "dssm_arm";

  private final ThreadContext threads;
  private final Stats stats;

  ArmProcessor(
      String tag, String description, boolean ignoreFailure, ThreadContext threads, Stats stats) {
    super(tag, description, ignoreFailure);
    this.threads = threads;
    this.stats = stats;
  }

  @Override
  public SearchResponse processResponse(SearchRequest request, SearchResponse response) {
    return response;
  }

  @Override
  public void processResponseAsync(
      SearchRequest request,
      SearchResponse response,
      PipelineProcessingContext context,
      ActionListener<SearchResponse> listener) {
    if (!(context.getAttribute(Trial.KEY) instanceof Trial trial)) {
      listener.onResponse(response);
    } else if (trial.draft() == null) {
      listener.onResponse(named(response, trial, null));
    } else {
      var caller = ContextPreservingActionListener.wrapPreservingContext(listener, threads);
      trial
          .draft()
          .page(response.getHits().getHits())
          .thenApply(page -> named(response, trial, page))
          .exceptionally(failure -> plain(response, new IllegalStateException(failure)))
          .thenAccept(answer -> ActionListener.completeWith(caller, () -> answer));
    }
  }

  private SearchResponse named(SearchResponse response, Trial trial, Interleaving.Page page) {
    try {
      SearchHits hits = response.getHits();
      if (page != null) {
        hits =
            new SearchHits(
                page.hits().toArray(SearchHit[]::new), hits.getTotalHits(), hits.getMaxScore());
      }
      for (int rank = 0; rank < hits.getHits().length; rank++) {
        String arm = page == null ? trial.arm() : page.teams().get(rank);
        hits.getAt(rank).setDocumentField(TYPE, new DocumentField(TYPE, List.of(arm)));
      }
      List<SearchExtBuilder> ext =
          new ArrayList<>(response.getInternalResponse().getSearchExtBuilders());
      if (trial.ubi() == null) {
        ext.add(new RerankExt(Map.of("experiment", trial.experiment(), "arm", trial.arm())));
      } else {
        // The UBI plugin writes a response's ext itself, and a second one would be invalid JSON.
        Map<String, String> logged = trial.ubi().loggedAttributes();
        logged.putAll(Map.of("dssm_experiment", trial.experiment(), "dssm_arm", trial.arm()));
        if (page != null) {
          logged.put("dssm_teams", String.join(",", page.teams()));
        }
      }
      return with(response, hits, ext);
    } catch (RuntimeException e) {
      return plain(response, e);
    }
  }

  private SearchResponse plain(SearchResponse response, Exception cause) {
    stats.skip(Skip.ERROR);
    stats.warn("a search could not take part in an experiment, and names no arm", cause);
    return response;
  }

  private static SearchResponse with(
      SearchResponse response, SearchHits hits, List<SearchExtBuilder> ext) {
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

  @Override
  public String getType() {
    return TYPE;
  }
}
