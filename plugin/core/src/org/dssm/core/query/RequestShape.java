package org.dssm.core.query;

import java.util.List;
import org.dssm.core.Skip;

/**
 * Which requests can take reranking without failing, or changing in any other way. The twin of
 * query/shape.py.
 */
public final class RequestShape {
  /** The name of the plugin's rescorer, and of its score function. */
  public static final String STAGE_NAME = "dssm";

  private static final String STORED_SCRIPT_PREFIX = "dssm-factor-";

  private RequestShape() {}

  /**
   * Whether every match can be reranked, in place of a window. A request's own rescorers must run
   * first, and leave it no sort or collapse to get around.
   */
  public static boolean allowsEveryMatch(Request request) {
    return request.rescorers().isEmpty();
  }

  /** The first reason why the request can't be reranked, or null if there is none. */
  public static Skip obstacle(Request request, boolean everyMatch) {
    try {
      check(request, everyMatch);
      return null;
    } catch (Skip.Signal skip) {
      return skip.reason;
    }
  }

  /**
   * Whether the request shows hits or facets to a person. A count, a scroll or an export must find
   * exactly what it says, and a {@code min_score} is a bar for BM25's own scores.
   */
  public static boolean allowsWidening(Request request) {
    boolean counts = request.size() == 0 && request.aggregations().isEmpty();
    boolean exports =
        request.scrolls() || !request.sort().isEmpty() && request.sort().get(0).byStorage();
    if (counts || exports || request.hasMinScore() || request.query() == null) {
      return false;
    }
    return !request.isHybrid() && !isReranked(request);
  }

  /** Whether the order of any hits that it returns depends on their scores. */
  public static boolean ordersByScore(Request request) {
    List<Request.SortKey> sort = request.sort();
    boolean byScore = sort.isEmpty() || sort.stream().anyMatch(Request.SortKey::byScore);
    return (request.size() > 0 && byScore) || hasTopHits(request.aggregations());
  }

  private static void check(Request request, boolean everyMatch) throws Skip.Signal {
    Skip.SCROLL.when(request.scrolls());
    Skip.SIZE_ZERO.when(request.size() == 0);
    Skip.HYBRID.when(request.isHybrid());
    Skip.NO_WORDS.when(request.query() == null);
    Skip.ALREADY_RERANKED.when(isReranked(request));
    List<Request.SortKey> sort = request.sort();
    Skip.SORT.when(!sort.isEmpty() && sort.stream().noneMatch(Request.SortKey::isBestFirst));
    if (!everyMatch) {
      Skip.SORT.when(sort.size() > 1 || request.searchesAfter());
      Skip.COLLAPSE.when(request.collapses());
      Skip.TOP_HITS.when(hasTopHits(request.aggregations()));
    }
  }

  /**
   * Whether the hits are simply the best by score, and have ids to tell them apart, so that they
   * can be put in any order.
   */
  public static boolean isPlainRanking(Request request) {
    return obstacle(request, false) == null && request.returnsIds();
  }

  /** With a rescorer, such an aggregation fetches a whole window of documents for every bucket. */
  private static boolean hasTopHits(List<Request.Aggregation> aggregations) {
    for (Request.Aggregation aggregation : aggregations) {
      boolean byScore = aggregation.sort().stream().allMatch(Request.SortKey::isBestFirst);
      if ((aggregation.isTopHits() && byScore) || hasTopHits(aggregation.inner())) {
        return true;
      }
    }
    return false;
  }

  /**
   * A pipeline may hold the processor twice, and the engine reuses a query for collapsed inner
   * hits.
   */
  private static boolean isReranked(Request request) {
    for (Request.Rescorer rescorer : request.rescorers()) {
      if (rescorer.name().equals(STAGE_NAME)) {
        return true;
      }
      if (rescorer.query() != null && reranks(rescorer.query())) {
        return true;
      }
    }
    return reranks(request.query());
  }

  private static boolean reranks(Clause clause) {
    for (Clause.ScoreFunction function : clause.scoreFunctions()) {
      // While a cluster moves to the plugin, its applications may still add the stored script.
      if (function.name().equals(STAGE_NAME)
          || function.script().startsWith(STORED_SCRIPT_PREFIX)) {
        return true;
      }
    }
    for (Clause inner : clause.must()) {
      if (reranks(inner)) {
        return true;
      }
    }
    return false;
  }
}
