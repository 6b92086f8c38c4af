package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import org.dssm.core.Json;
import org.dssm.core.query.Clause;
import org.dssm.core.query.QuerySyntax;
import org.dssm.lucene.QueryStrings;
import org.opensearch.common.lucene.search.function.CombineFunction;
import org.opensearch.common.xcontent.LoggingDeprecationHandler;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.common.bytes.BytesArray;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.query.BoolQueryBuilder;
import org.opensearch.index.query.BoostingQueryBuilder;
import org.opensearch.index.query.ConstantScoreQueryBuilder;
import org.opensearch.index.query.DisMaxQueryBuilder;
import org.opensearch.index.query.FuzzyQueryBuilder;
import org.opensearch.index.query.MatchBoolPrefixQueryBuilder;
import org.opensearch.index.query.MatchPhrasePrefixQueryBuilder;
import org.opensearch.index.query.MatchPhraseQueryBuilder;
import org.opensearch.index.query.MatchQueryBuilder;
import org.opensearch.index.query.MultiMatchQueryBuilder;
import org.opensearch.index.query.PrefixQueryBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryStringQueryBuilder;
import org.opensearch.index.query.SimpleQueryStringBuilder;
import org.opensearch.index.query.SimpleQueryStringFlag;
import org.opensearch.index.query.TermQueryBuilder;
import org.opensearch.index.query.TermsQueryBuilder;
import org.opensearch.index.query.WildcardQueryBuilder;
import org.opensearch.index.query.WrapperQueryBuilder;
import org.opensearch.index.query.functionscore.FunctionScoreQueryBuilder;
import org.opensearch.index.query.functionscore.ScriptScoreQueryBuilder;

/** One clause of a parsed query. */
record EngineClause(QueryBuilder query, NamedXContentRegistry registry) implements Clause {
  private static final Set<String> BLIND_TO_THE_SCORE =
      Set.of("weight", "field_value_factor", "gauss", "exp", "linear", "random_score");

  @SuppressWarnings("deprecation") // The engines have no other parser in common.
  static QueryBuilder parse(byte[] json, NamedXContentRegistry registry) throws IOException {
    try (XContentParser parser =
        XContentHelper.createParser(
            registry, LoggingDeprecationHandler.INSTANCE, new BytesArray(json))) {
      return Dialect.parseQuery(parser);
    }
  }

  static Clause of(QueryBuilder query, NamedXContentRegistry registry) throws IOException {
    return query instanceof WrapperQueryBuilder wrapper
        ? of(parse(wrapper.source(), registry), registry)
        : new EngineClause(query, registry);
  }

  static QueryBuilder queryOf(Clause clause) {
    return ((EngineClause) clause).query;
  }

  static List<QueryBuilder> queriesOf(List<Clause> clauses) {
    return clauses.stream().map(EngineClause::queryOf).toList();
  }

  @Override
  public String kind() {
    return Joins.KINDS.contains(query.getName()) ? "nested" : query.getName();
  }

  @Override
  public float boost() {
    return query.boost();
  }

  @Override
  public List<Clause> must() throws IOException {
    return query instanceof BoolQueryBuilder bool ? clauses(bool.must()) : List.of();
  }

  @Override
  public List<Clause> filters() throws IOException {
    return query instanceof BoolQueryBuilder bool ? clauses(bool.filter()) : List.of();
  }

  @Override
  public List<Clause> exclusions() throws IOException {
    return query instanceof BoolQueryBuilder bool ? clauses(bool.mustNot()) : List.of();
  }

  @Override
  public List<Clause> otherScoring() throws IOException {
    if (query instanceof BoolQueryBuilder bool) {
      return clauses(bool.should());
    } else if (query instanceof DisMaxQueryBuilder disMax) {
      return clauses(disMax.innerQueries());
    } else if (query instanceof ExpandedQuery expanded) {
      return clauses(expanded.clauses());
    } else if (query instanceof FunctionScoreQueryBuilder function) {
      return clauses(List.of(function.query()));
    } else if (query instanceof ScriptScoreQueryBuilder script) {
      return clauses(List.of(script.query()));
    } else if (query instanceof BoostingQueryBuilder boosting) {
      return clauses(List.of(boosting.positiveQuery()));
    } else if (Joins.KINDS.contains(query.getName())) {
      return clauses(List.of(Joins.inside(query)));
    }
    return clauses(Dialect.queriesInside(query));
  }

  @Override
  public boolean hasFunctions() {
    return query instanceof FunctionScoreQueryBuilder scored
        ? scored.filterFunctionBuilders().length > 0
        : query instanceof ScriptScoreQueryBuilder
            || query instanceof BoostingQueryBuilder
            || Set.of("pinned", "rule").contains(kind());
  }

  @Override
  public boolean onlyMultiplies() {
    if (!(query instanceof FunctionScoreQueryBuilder scored)) {
      return query instanceof BoolQueryBuilder || query instanceof BoostingQueryBuilder;
    }
    for (var function : scored.filterFunctionBuilders()) {
      if (!BLIND_TO_THE_SCORE.contains(function.getScoreFunction().getName())) {
        return false;
      }
    }
    return scored.boostMode() == null || scored.boostMode() == CombineFunction.MULTIPLY;
  }

  @Override
  public boolean hasMinScore() {
    return query instanceof FunctionScoreQueryBuilder function && function.getMinScore() != null
        || query instanceof ScriptScoreQueryBuilder script && script.getMinScore() != null;
  }

  @Override
  public String minimumShouldMatch() {
    return query instanceof BoolQueryBuilder bool ? bool.minimumShouldMatch() : null;
  }

  @Override
  public Text text() {
    if (query instanceof MultiMatchQueryBuilder match) {
      return new Text(match.value(), match.fields().keySet());
    } else if (query instanceof MatchQueryBuilder match) {
      return new Text(match.value(), List.of(match.fieldName()));
    } else if (query instanceof MatchPhraseQueryBuilder match) {
      return new Text(match.value(), List.of(match.fieldName()));
    } else if (query instanceof MatchPhrasePrefixQueryBuilder match) {
      return new Text(match.value(), List.of(match.fieldName()));
    } else if (query instanceof MatchBoolPrefixQueryBuilder match) {
      return new Text(match.value(), optionsOf(match).keys()); // Not every version names its field.
    } else if (query instanceof PrefixQueryBuilder prefix) {
      return new Text(prefix.value(), List.of(prefix.fieldName()));
    } else if (query instanceof WildcardQueryBuilder wildcard) {
      return new Text(wildcard.value(), List.of(wildcard.fieldName()));
    } else if (query instanceof FuzzyQueryBuilder fuzzy) {
      return new Text(fuzzy.value(), List.of(fuzzy.fieldName()));
    } else if (query instanceof SimpleQueryStringBuilder string) {
      return new Text(string.value(), string.fields().keySet());
    } else if (query instanceof QueryStringQueryBuilder string) {
      Collection<String> fields =
          string.defaultField() == null ? string.fields().keySet() : List.of(string.defaultField());
      return new Text(string.queryString(), fields);
    }
    return kind().equals("combined_fields") ? combinedFields() : null;
  }

  @Override
  public List<QuerySyntax.Term> terms() {
    if (query instanceof QueryStringQueryBuilder string) {
      return QueryStrings.termsOf(string.queryString(), string.escape());
    } else if (query instanceof SimpleQueryStringBuilder string) {
      return QueryStrings.simpleTermsOf(string.value(), string.value().contains("-") && negates());
    }
    return null;
  }

  /** Its flags are slow to read, and left out if it has them all. */
  private boolean negates() {
    Object flags = optionsOf(query).get("flags").value();
    return !(flags instanceof Integer bits) || (bits & SimpleQueryStringFlag.NOT.value()) != 0;
  }

  @Override
  public boolean isPhrase() {
    return query instanceof MultiMatchQueryBuilder match
        ? match.type() == MultiMatchQueryBuilder.Type.PHRASE
        : query instanceof MatchPhraseQueryBuilder;
  }

  @Override
  public Text value() {
    if (query instanceof TermQueryBuilder term) {
      return new Text(term.value(), List.of(term.fieldName()));
    } else if (query instanceof TermsQueryBuilder terms) {
      List<Object> values = terms.termsLookup() == null ? terms.values() : null;
      boolean isOne = values != null && values.size() == 1;
      return isOne ? new Text(values.get(0), List.of(terms.fieldName())) : null;
    }
    return query instanceof MatchQueryBuilder || query instanceof MatchPhraseQueryBuilder
        ? text()
        : null;
  }

  @Override
  public Clause constantFilter() throws IOException {
    return query instanceof ConstantScoreQueryBuilder constant
        ? of(constant.innerQuery(), registry)
        : null;
  }

  @Override
  public Clause withScoring(List<Clause> must, List<Clause> otherScoring) {
    QueryBuilder copy = CompoundCopies.of(query, queriesOf(must), queriesOf(otherScoring));
    return new EngineClause(copy, registry);
  }

  @Override
  public Clause scoringBy(List<Clause> must, List<Clause> otherScoring) {
    QueryBuilder copy = CompoundCopies.lenient(query, queriesOf(must), queriesOf(otherScoring));
    return new EngineClause(new BoolQueryBuilder().filter(query).should(copy), registry);
  }

  @Override
  public Clause group(List<Clause> must, List<Clause> otherScoring, float boost) {
    QueryBuilder bare = new BoolQueryBuilder();
    if (query instanceof DisMaxQueryBuilder || query instanceof ExpandedQuery) {
      bare = CompoundCopies.lenient(query, List.of(), List.of());
    }
    return new EngineClause(bare.boost(boost), registry).withScoring(must, otherScoring);
  }

  @Override
  public Clause joining(Clause inner) throws IOException {
    return new EngineClause(Joins.filter(query, queryOf(inner), registry), registry);
  }

  @Override
  public Clause filteredBy(Clause filter) {
    return new EngineClause(new BoolQueryBuilder().must(query).filter(queryOf(filter)), registry);
  }

  /** Read from its JSON, because only recent versions have its class. */
  private Text combinedFields() {
    Json options = optionsOf(query);
    List<String> fields =
        options.get("fields").strings().stream().map(field -> field.split("\\^")[0]).toList();
    return new Text(options.get("query").value(), fields);
  }

  /** A query's options as it would be written, for those that its class doesn't show. */
  static Json optionsOf(QueryBuilder query) {
    var parsed = XContentHelper.convertToMap(JsonXContent.jsonXContent, query.toString(), false);
    return new Json("query", parsed).get(query.getName());
  }

  private List<Clause> clauses(List<QueryBuilder> inner) throws IOException {
    List<Clause> clauses = new ArrayList<>(inner.size());
    for (QueryBuilder one : inner) {
      clauses.add(of(one, registry));
    }
    return clauses;
  }
}
