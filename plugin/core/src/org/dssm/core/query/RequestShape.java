package org.dssm.core.query;

import java.io.IOException;
import java.util.List;
import org.dssm.core.Skip;

/**
 * Which requests can take reranking without failing, or changing in any other way. The twin of
 * query/shape.py.
 */
public final class RequestShape {
  /** The name of the plugin's rescorer, and of its query. */
  public static final String STAGE_NAME = "dssm";

  /** Marks the lookups of a client that has yet to notice that the plugin has taken over. */
  private static final String CLIENT_LOOKUP = "dssm-lookup";

  private RequestShape() {}

  /** The first reason why the request can't be reranked, or null if there is none. */
  public static Skip obstacle(Request request) throws IOException {
    try {
      check(request);
      return null;
    } catch (Skip.Signal skip) {
      return skip.reason;
    }
  }

  /**
   * Whether the hits are simply the best by score, so that a rescorer can put them in any order.
   * With one, a {@code top_hits} by score would fetch a whole window of documents for every bucket.
   */
  public static boolean takesRescorer(Request request) throws IOException {
    return isByScoreAlone(request) && !request.collapses();
  }

  private static boolean isByScoreAlone(Request request) throws IOException {
    List<Request.SortKey> sort = request.sort();
    boolean isSorted = sort.size() > 1 || (sort.size() == 1 && !sort.get(0).isBestFirst());
    return !isSorted
        && !request.searchesAfter()
        && !hasTopHits(request.aggregations())
        && !request.isHybrid();
  }

  /**
   * Whether the request shows hits or facets to a person. A count, a scroll or an export must find
   * exactly what it says, and a {@code min_score} is a bar for BM25's own scores.
   */
  public static boolean allowsWidening(Request request) throws IOException {
    boolean counts = request.size() == 0 && request.aggregations().isEmpty();
    boolean exports =
        request.scrolls() || !request.sort().isEmpty() && request.sort().get(0).byStorage();
    if (counts
        || exports
        || hasListsOutOfReach(request)
        || request.minScore() != null
        || request.query() == null) {
      return false;
    }
    return !isReranked(request);
  }

  /** Whether the order of any hits that it returns depends on their scores. */
  public static boolean ordersByScore(Request request) {
    List<Request.SortKey> sort = request.sort();
    boolean byScore = sort.isEmpty() || sort.stream().anyMatch(Request.SortKey::byScore);
    return (request.size() > 0 && byScore) || hasTopHits(request.aggregations());
  }

  private static void check(Request request) throws Skip.Signal, IOException {
    boolean hasTopHits = hasTopHits(request.aggregations());
    Skip.SCROLL.when(request.scrolls());
    Skip.SIZE_ZERO.when(request.size() == 0 && !hasTopHits);
    Skip.HYBRID.when(hasListsOutOfReach(request));
    Skip.NO_WORDS.when(request.query() == null);
    // It tests the combined score, so new text scores would change which documents are found.
    Skip.HYBRID.when(request.minScore() != null && request.isHybrid());
    Skip.ALREADY_RERANKED.when(isReranked(request));
    List<Request.SortKey> sort = request.sort();
    boolean ignoresScore = !sort.isEmpty() && sort.stream().noneMatch(Request.SortKey::isBestFirst);
    Skip.SORT.when(ignoresScore && !hasTopHits);
  }

  /** Whether the hits can be put in any order, and have ids to tell them apart. */
  public static boolean isPlainRanking(Request request) throws IOException {
    return isByScoreAlone(request) && request.returnsIds() && obstacle(request) == null;
  }

  /** They are in searches of the engine's own, or in a hybrid query that isn't the whole query. */
  private static boolean hasListsOutOfReach(Request request) throws IOException {
    Clause query = request.query();
    return request.hasSubSearches()
        || (query != null
            && (hasKind(query.must(), Request.HYBRID)
                || hasKind(query.otherScoring(), Request.HYBRID)));
  }

  private static boolean hasKind(List<Clause> clauses, String kind) {
    for (Clause clause : clauses) {
      if (clause.kind().equals(kind)) {
        return true;
      }
    }
    return false;
  }

  private static boolean hasTopHits(List<Request.Aggregation> aggregations) {
    for (Request.Aggregation aggregation : aggregations) {
      boolean byScore = aggregation.sort().stream().allMatch(Request.SortKey::isBestFirst);
      if ((aggregation.isTopHits() && byScore) || hasTopHits(aggregation.inner())) {
        return true;
      }
    }
    return false;
  }

  /** A pipeline may hold the processor twice. */
  private static boolean isReranked(Request request) throws IOException {
    return request.rescorers().contains(STAGE_NAME)
        || hasKind(request.lists(), STAGE_NAME)
        || request.statsGroups().contains(CLIENT_LOOKUP);
  }
}
