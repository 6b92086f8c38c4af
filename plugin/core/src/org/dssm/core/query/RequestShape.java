package org.dssm.plugin;

import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.index.query.BoolQueryBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.functionscore.FunctionScoreQueryBuilder;
import org.opensearch.index.query.functionscore.ScriptScoreFunctionBuilder;
import org.opensearch.search.aggregations.AggregationBuilder;
import org.opensearch.search.aggregations.metrics.TopHitsAggregationBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.rescore.QueryRescorerBuilder;
import org.opensearch.search.rescore.RescorerBuilder;
import org.opensearch.search.sort.ScoreSortBuilder;
import org.opensearch.search.sort.SortBuilder;
import org.opensearch.search.sort.SortOrder;

/**
 * Which requests can take reranking without failing, or changing in any other way. The twin of
 * request_shape.py.
 */
final class RequestShape {
  private RequestShape() {}

  static void check(SearchRequest request, boolean everyMatch) throws Skip.Signal {
    SearchSourceBuilder source = request.source();
    skipIf(request.scroll() != null, Skip.SCROLL);
    skipIf(source.size() == 0, Skip.SIZE_ZERO);
    skipIf(source.query() == null, Skip.NO_WORDS);
    skipIf(source.query().getName().equals("hybrid"), Skip.HYBRID);
    skipIf(isReranked(source), Skip.ALREADY_RERANKED);
    List<SortBuilder<?>> sorts = source.sorts() == null ? List.of() : source.sorts();
    skipIf(!sorts.isEmpty() && sorts.stream().noneMatch(RequestShape::isBestFirst), Skip.SORT);
    if (!everyMatch) {
      skipIf(sorts.size() > 1 || source.searchAfter() != null, Skip.SORT);
      skipIf(source.collapse() != null, Skip.COLLAPSE);
      skipIf(
          source.aggregations() != null
              && hasTopHits(source.aggregations().getAggregatorFactories()),
          Skip.TOP_HITS);
    }
  }

  /** Whether the hits are simply the best by score, so that they can be put in any order. */
  static boolean isPlainRanking(SearchRequest request) {
    try {
      check(request, false);
      // With stored_fields: _none_, hits have no ids to tell them apart.
      return request.source().storedFields() == null
          || request.source().storedFields().fetchFields();
    } catch (Skip.Signal skip) {
      return false;
    }
  }

  static void skipIf(boolean condition, Skip reason) throws Skip.Signal {
    if (condition) {
      throw reason.signal;
    }
  }

  private static boolean isBestFirst(SortBuilder<?> sort) {
    return sort instanceof ScoreSortBuilder && sort.order() == SortOrder.DESC;
  }

  /** With a rescorer, such an aggregation fetches a whole window of documents for every bucket. */
  private static boolean hasTopHits(Collection<AggregationBuilder> aggregations) {
    for (AggregationBuilder aggregation : aggregations) {
      if (aggregation instanceof TopHitsAggregationBuilder hits
              && (hits.sorts() == null || hits.sorts().stream().allMatch(RequestShape::isBestFirst))
          || hasTopHits(aggregation.getSubAggregations())) {
        return true;
      }
    }
    return false;
  }

  /**
   * A pipeline may hold the processor twice, and the engine reuses a query for collapsed inner
   * hits.
   */
  private static boolean isReranked(SearchSourceBuilder source) {
    return source.rescores() != null && source.rescores().stream().anyMatch(RequestShape::isOurs)
        || isWrapped(source.query());
  }

  private static boolean isOurs(RescorerBuilder<?> rescorer) {
    return rescorer instanceof WindowRescorer
        || rescorer instanceof QueryRescorerBuilder stock && isWrapped(stock.getRescoreQuery());
  }

  /** While a cluster moves to the plugin, its applications may still add the stored script. */
  private static boolean isOurs(FunctionScoreQueryBuilder.FilterFunctionBuilder function) {
    return function.getScoreFunction() instanceof EveryMatchFunction
        || function.getScoreFunction() instanceof ScriptScoreFunctionBuilder stock
            && stock.getScript().getIdOrCode().startsWith("dssm-factor-");
  }

  private static boolean isWrapped(QueryBuilder query) {
    if (query instanceof BoolQueryBuilder bool) {
      return bool.must().stream().anyMatch(RequestShape::isWrapped);
    }
    return query instanceof FunctionScoreQueryBuilder function
        && Arrays.stream(function.filterFunctionBuilders()).anyMatch(RequestShape::isOurs);
  }
}
