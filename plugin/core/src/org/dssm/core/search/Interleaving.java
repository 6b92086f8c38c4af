package org.dssm.plugin;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.function.Function;
import org.dssm.model.Experiment;
import org.dssm.model.TeamDraft;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.SearchHit;
import org.opensearch.search.SearchService;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.transport.client.Client;

/**
 * Ranks one search by both arms, as the caller and beside the search itself. That one stays the
 * control's, so if anything here fails, the user gets an ordinary page.
 */
record Interleaving(Client client) {
  static final String ARM = "interleaved";
  private static final String BOTH = "both";

  record Page(List<SearchHit> hits, List<String> teams) {}

  interface Draft {
    CompletableFuture<Page> page(SearchHit[] ofControl);
  }

  /** {@code rerank} gives a request an arm's ranking. */
  Draft start(
      SearchRequest request,
      Experiment experiment,
      String clientId,
      BiConsumer<SearchRequest, Experiment.Arm> rerank) {
    int from = Math.max(request.source().from(), 0);
    int size = request.source().size() < 0 ? SearchService.DEFAULT_SIZE : request.source().size();
    Function<Experiment.Arm, CompletableFuture<SearchHit[]>> ranking =
        arm -> {
          SearchRequest copy = fromTheTop(request, from + size);
          rerank.accept(copy, arm);
          return search(copy);
        };
    var rival = ranking.apply(experiment.arms().get(1));
    // A later page depends on the earlier ones, which the search itself doesn't return.
    var control = from == 0 ? null : ranking.apply(experiment.control());
    return own ->
        (control == null ? CompletableFuture.completedFuture(own) : control)
            .thenCombine(rival, (first, second) -> page(experiment, clientId, first, second, from));
  }

  /** The team's own request processors have already run, and UBI must log the search once. */
  private static SearchRequest fromTheTop(SearchRequest request, int size) {
    SearchSourceBuilder source = request.source().shallowCopy();
    source.from(0).size(size).trackTotalHits(false).ext(List.of()).suggest(null);
    source.searchPipelineSource(null).pipeline(null).clearRescorers();
    if (request.source().rescores() != null) {
      request.source().rescores().forEach(source::addRescorer);
    }
    return new SearchRequest(request)
        .source(source)
        .pipeline("_none")
        .allowPartialSearchResults(false);
  }

  private CompletableFuture<SearchHit[]> search(SearchRequest request) {
    CompletableFuture<SearchHit[]> hits = new CompletableFuture<>();
    client.search(
        request,
        ActionListener.wrap(
            (SearchResponse response) -> hits.complete(response.getHits().getHits()),
            hits::completeExceptionally));
    return hits;
  }

  private static Page page(
      Experiment experiment, String clientId, SearchHit[] first, SearchHit[] second, int from) {
    // The coin differs from query to query, and is the same for each page of one.
    long seed = experiment.hash(clientId + ":" + (first.length == 0 ? "" : first[0].getId()));
    List<TeamDraft.Pick> picks = TeamDraft.draft(keys(first), keys(second), seed);
    List<Float> scores = Arrays.stream(first).map(SearchHit::getScore).toList();
    Page page = new Page(new ArrayList<>(), new ArrayList<>());
    for (int rank = from; rank < picks.size(); rank++) {
      TeamDraft.Pick pick = picks.get(rank);
      SearchHit hit = (pick.team() == 0 ? first : second)[pick.rank()];
      // The arms' scores differ in scale. The control's keep the page in order of score.
      hit.score(scores.get(rank));
      page.hits.add(hit);
      page.teams.add(pick.agreed() ? BOTH : experiment.arms().get(pick.team()).name());
    }
    return page;
  }

  private static List<String> keys(SearchHit[] hits) {
    return Arrays.stream(hits).map(hit -> hit.getShard().getShardId() + hit.getId()).toList();
  }
}
