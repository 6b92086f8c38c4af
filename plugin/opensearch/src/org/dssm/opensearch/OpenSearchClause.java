package org.dssm.opensearch;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import org.dssm.core.Json;
import org.dssm.core.query.Clause;
import org.opensearch.common.xcontent.LoggingDeprecationHandler;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.query.AbstractQueryBuilder;
import org.opensearch.index.query.BoolQueryBuilder;
import org.opensearch.index.query.BoostingQueryBuilder;
import org.opensearch.index.query.DisMaxQueryBuilder;
import org.opensearch.index.query.MatchBoolPrefixQueryBuilder;
import org.opensearch.index.query.MatchPhrasePrefixQueryBuilder;
import org.opensearch.index.query.MatchPhraseQueryBuilder;
import org.opensearch.index.query.MatchQueryBuilder;
import org.opensearch.index.query.MultiMatchQueryBuilder;
import org.opensearch.index.query.NestedQueryBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryStringQueryBuilder;
import org.opensearch.index.query.SimpleQueryStringBuilder;
import org.opensearch.index.query.WrapperQueryBuilder;
import org.opensearch.index.query.functionscore.FunctionScoreQueryBuilder;
import org.opensearch.index.query.functionscore.ScoreFunctionBuilder;
import org.opensearch.index.query.functionscore.ScriptScoreFunctionBuilder;
import org.opensearch.index.query.functionscore.ScriptScoreQueryBuilder;

/** One clause of a parsed query. */
record OpenSearchClause(QueryBuilder query, NamedXContentRegistry registry) implements Clause {
  static QueryBuilder parse(byte[] json, NamedXContentRegistry registry) throws IOException {
    try (XContentParser parser =
        JsonXContent.jsonXContent.createParser(
            registry, LoggingDeprecationHandler.INSTANCE, json)) {
      return AbstractQueryBuilder.parseInnerQueryBuilder(parser);
    }
  }

  @Override
  public List<Clause> must() {
    return query instanceof BoolQueryBuilder bool ? clauses(bool.must()) : List.of();
  }

  @Override
  public List<Clause> otherScoring() throws IOException {
    if (query instanceof BoolQueryBuilder bool) {
      return clauses(bool.should());
    } else if (query instanceof DisMaxQueryBuilder disMax) {
      return clauses(disMax.innerQueries());
    } else if (query instanceof FunctionScoreQueryBuilder function) {
      return only(function.query());
    } else if (query instanceof ScriptScoreQueryBuilder script) {
      return only(script.query());
    } else if (query instanceof BoostingQueryBuilder boosting) {
      return only(boosting.positiveQuery());
    } else if (query instanceof NestedQueryBuilder nested) {
      return only(nested.query());
    } else if (query instanceof WrapperQueryBuilder wrapper) {
      return only(parse(wrapper.source(), registry));
    }
    return List.of();
  }

  static QueryBuilder queryOf(Clause clause) {
    return ((OpenSearchClause) clause).query;
  }

  @Override
  public Clause withScoring(List<Clause> must, List<Clause> otherScoring) {
    List<QueryBuilder> required = must.stream().map(OpenSearchClause::queryOf).toList();
    List<QueryBuilder> others = otherScoring.stream().map(OpenSearchClause::queryOf).toList();
    return new OpenSearchClause(CompoundCopies.of(query, required, others), registry);
  }

  @Override
  public boolean isNested() {
    return query instanceof NestedQueryBuilder;
  }

  @Override
  public boolean hasMinScore() {
    return query instanceof FunctionScoreQueryBuilder function && function.getMinScore() != null
        || query instanceof ScriptScoreQueryBuilder script && script.getMinScore() != null;
  }

  @Override
  public Text text() {
    if (query instanceof MultiMatchQueryBuilder match) {
      return new Text(match.value(), Syntax.PLAIN, match.fields().keySet());
    } else if (query instanceof MatchQueryBuilder match) {
      return new Text(match.value(), Syntax.PLAIN, List.of(match.fieldName()));
    } else if (query instanceof MatchPhraseQueryBuilder match) {
      return new Text(match.value(), Syntax.PLAIN, List.of(match.fieldName()));
    } else if (query instanceof MatchPhrasePrefixQueryBuilder match) {
      return new Text(match.value(), Syntax.PLAIN, List.of(match.fieldName()));
    } else if (query instanceof MatchBoolPrefixQueryBuilder match) {
      return new Text(match.value(), Syntax.PLAIN, List.of(match.fieldName()));
    } else if (query instanceof SimpleQueryStringBuilder string) {
      return new Text(string.value(), Syntax.SIMPLE_QUERY_STRING, string.fields().keySet());
    } else if (query instanceof QueryStringQueryBuilder string) {
      Collection<String> fields =
          string.defaultField() == null ? string.fields().keySet() : List.of(string.defaultField());
      return new Text(string.queryString(), Syntax.QUERY_STRING, fields);
    }
    return query.getName().equals("combined_fields") ? combinedFields() : null;
  }

  @Override
  public List<ScoreFunction> scoreFunctions() {
    if (!(query instanceof FunctionScoreQueryBuilder scored)) {
      return List.of();
    }
    List<ScoreFunction> functions = new ArrayList<>();
    for (var filtered : scored.filterFunctionBuilders()) {
      ScoreFunctionBuilder<?> function = filtered.getScoreFunction();
      String script =
          function instanceof ScriptScoreFunctionBuilder stock
              ? stock.getScript().getIdOrCode()
              : "";
      functions.add(new ScoreFunction(function.getName(), script));
    }
    return functions;
  }

  /** Read from its JSON, because only recent versions have its class. */
  private Text combinedFields() {
    Json options = optionsOf(query);
    List<String> fields =
        options.get("fields").strings().stream().map(field -> field.split("\\^")[0]).toList();
    return new Text(options.get("query").value(), Syntax.PLAIN, fields);
  }

  /** A query's options as it would be written, for those that its class doesn't show. */
  static Json optionsOf(QueryBuilder query) {
    var parsed = XContentHelper.convertToMap(JsonXContent.jsonXContent, query.toString(), false);
    return new Json("query", parsed).get(query.getName());
  }

  private List<Clause> only(QueryBuilder inner) {
    return List.of(new OpenSearchClause(inner, registry));
  }

  private List<Clause> clauses(List<QueryBuilder> inner) {
    List<Clause> clauses = new ArrayList<>(inner.size());
    inner.forEach(one -> clauses.add(new OpenSearchClause(one, registry)));
    return clauses;
  }
}
