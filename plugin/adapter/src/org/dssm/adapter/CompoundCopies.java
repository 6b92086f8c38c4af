package org.dssm.adapter;

import java.util.List;
import org.opensearch.index.query.BoolQueryBuilder;
import org.opensearch.index.query.BoostingQueryBuilder;
import org.opensearch.index.query.DisMaxQueryBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.functionscore.FunctionScoreQueryBuilder;
import org.opensearch.index.query.functionscore.ScriptScoreQueryBuilder;
import org.opensearch.script.Script;

/** Copies a compound query with other scoring clauses in it. Its filters and options all stay. */
final class CompoundCopies {
  private CompoundCopies() {}

  static QueryBuilder of(QueryBuilder query, List<QueryBuilder> must, List<QueryBuilder> others) {
    QueryBuilder copy = lenient(query, must, others).queryName(query.queryName());
    if (query instanceof BoolQueryBuilder bool) {
      ((BoolQueryBuilder) copy).minimumShouldMatch(bool.minimumShouldMatch());
    } else if (query instanceof FunctionScoreQueryBuilder scored && scored.getMinScore() != null) {
      ((FunctionScoreQueryBuilder) copy).setMinScore(scored.getMinScore());
    } else if (query instanceof ScriptScoreQueryBuilder scored && scored.getMinScore() != null) {
      ((ScriptScoreQueryBuilder) copy).setMinScore(scored.getMinScore());
    }
    return copy;
  }

  /** It has no name, {@code min_score} or {@code minimum_should_match}. */
  static QueryBuilder lenient(
      QueryBuilder query, List<QueryBuilder> must, List<QueryBuilder> others) {
    return bare(query, must, others).boost(query.boost());
  }

  private static QueryBuilder bare(
      QueryBuilder query, List<QueryBuilder> must, List<QueryBuilder> others) {
    if (query instanceof BoolQueryBuilder bool) {
      BoolQueryBuilder copy = new BoolQueryBuilder();
      must.forEach(copy::must);
      others.forEach(copy::should);
      copy.filter().addAll(bool.filter());
      copy.mustNot().addAll(bool.mustNot());
      return copy.adjustPureNegative(bool.adjustPureNegative());
    } else if (query instanceof DisMaxQueryBuilder disMax) {
      DisMaxQueryBuilder copy = new DisMaxQueryBuilder().tieBreaker(disMax.tieBreaker());
      others.forEach(copy::add);
      return copy;
    } else if (query instanceof ExpandedQuery) {
      return bare(new DisMaxQueryBuilder(), must, others);
    } else if (query instanceof BoostingQueryBuilder boosting) {
      return new BoostingQueryBuilder(others.get(0), boosting.negativeQuery())
          .negativeBoost(boosting.negativeBoost());
    } else if (query instanceof FunctionScoreQueryBuilder function) {
      return functionScore(function, others.get(0));
    } else if (query instanceof ScriptScoreQueryBuilder scripted) {
      Script script = Script.parse(EngineClause.optionsOf(scripted).get("script").value());
      return new ScriptScoreQueryBuilder(others.get(0), script);
    }
    throw new IllegalArgumentException("[" + query.getName() + "] can't be copied");
  }

  private static QueryBuilder functionScore(
      FunctionScoreQueryBuilder original, QueryBuilder inner) {
    FunctionScoreQueryBuilder copy =
        new FunctionScoreQueryBuilder(inner, original.filterFunctionBuilders())
            .scoreMode(original.scoreMode())
            .maxBoost(original.maxBoost());
    return original.boostMode() == null ? copy : copy.boostMode(original.boostMode());
  }
}
