package org.dssm.core.search;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import org.dssm.core.experiment.Experiment;
import org.dssm.core.experiment.TeamDraft;

/**
 * Ranks one search by both arms, as the caller and beside the search itself. That one stays the
 * control's, so if anything here fails, the user gets an ordinary page.
 */
public final class Interleaving {
  /** The arm of every interleaved search. */
  static final String ARM = "interleaved";

  /** The team of the hits at the top on which the arms agree. */
  private static final String BOTH = "both";

  /** The hits to show, and for each the score to give it and the arm that chose it. */
  public record Page(List<Search.Hit> hits, List<Float> scores, List<String> teams) {}

  private final Experiment experiment;
  private final String clientId;
  private final int from;
  private final String collapseField;
  private final CompletableFuture<List<Search.Hit>> treatment;

  /** Null on the first page, for which the search itself gives the control's ranking. */
  private final CompletableFuture<List<Search.Hit>> control;

  /** Starts the extra searches. {@code rerank} gives a search an arm's ranking. */
  Interleaving(
      Search search,
      Experiment experiment,
      String clientId,
      BiConsumer<Search, Experiment.Arm> rerank) {
    this.experiment = experiment;
    this.clientId = clientId;
    from = search.from();
    collapseField = search.collapseField();
    treatment = ranking(search, experiment.arms().get(1), rerank);
    // A later page depends on the earlier ones, which the search itself doesn't return.
    control = from == 0 ? null : ranking(search, experiment.control(), rerank);
  }

  /** The interleaved page, given the hits that the search itself returned. */
  public CompletableFuture<Page> page(List<Search.Hit> ownHits) {
    var ofControl = control == null ? CompletableFuture.completedFuture(ownHits) : control;
    return ofControl.thenCombine(treatment, this::draft);
  }

  private static CompletableFuture<List<Search.Hit>> ranking(
      Search search, Experiment.Arm arm, BiConsumer<Search, Experiment.Arm> rerank) {
    Search copy = search.firstHits(search.from() + search.size());
    rerank.accept(copy, arm);
    return copy.run();
  }

  private Page draft(List<Search.Hit> first, List<Search.Hit> second) {
    long seed = experiment.coinSeed(clientId, first.isEmpty() ? "" : first.get(0).id());
    List<TeamDraft.Pick> picks = TeamDraft.draft(keys(first), keys(second), seed);
    Page page = new Page(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
    for (int rank = from; rank < picks.size(); rank++) {
      TeamDraft.Pick pick = picks.get(rank);
      List<Search.Hit> ranking = pick.team() == 0 ? first : second;
      page.hits.add(ranking.get(pick.rank()));
      // The arms' scores differ in scale. The control's keep the page in order of score.
      page.scores.add(first.get(rank).score());
      page.teams.add(pick.agreed() ? BOTH : experiment.arms().get(pick.team()).name());
    }
    return page;
  }

  private List<String> keys(List<Search.Hit> hits) {
    return hits.stream().map(hit -> hit.key(collapseField)).toList();
  }
}
