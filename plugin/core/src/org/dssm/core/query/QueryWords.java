package org.dssm.plugin;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.dssm.model.Json;
import org.dssm.model.QuerySyntax;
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
import org.opensearch.index.query.functionscore.ScriptScoreQueryBuilder;

/**
 * Finds what the user typed: the text of the full-text clauses that score. Where they hold several
 * texts, it is the one sought in most fields, then in a field of the model, then in a required
 * clause. The twin of query_words.py.
 */
final class QueryWords {
  static final int MAX_DEPTH = 20;
  private static final int EVERY_FIELD = 1000;

  private static final class Candidate {
    final String text;
    final Set<String> fields = new HashSet<>();
    boolean required;

    Candidate(String text) {
      this.text = text;
    }

    int breadth() {
      return fields.stream().anyMatch(field -> field.contains("*")) ? EVERY_FIELD : fields.size();
    }

    boolean seeksAny(List<String> modelFields) {
      return fields.stream()
          .anyMatch(
              field -> modelFields.stream().anyMatch(ours -> (field + ".").startsWith(ours + ".")));
    }
  }

  private final Map<String, Candidate> candidates = new HashMap<>();
  private final NamedXContentRegistry registry;

  private QueryWords(NamedXContentRegistry registry) {
    this.registry = registry;
  }

  static String find(QueryBuilder query, List<String> modelFields, NamedXContentRegistry registry)
      throws Skip.Signal, IOException {
    QueryWords words = new QueryWords(registry);
    words.visit(query, true, 1);
    List<Candidate> ranked = new ArrayList<>(words.candidates.values());
    RequestShape.skipIf(ranked.isEmpty(), Skip.NO_WORDS);
    if (ranked.size() == 1) {
      return ranked.get(0).text;
    }
    Comparator<Candidate> likelihood =
        Comparator.comparingInt(Candidate::breadth)
            .thenComparing(candidate -> candidate.seeksAny(modelFields))
            .thenComparing(candidate -> candidate.required);
    ranked.sort(likelihood.reversed());
    RequestShape.skipIf(
        likelihood.compare(ranked.get(0), ranked.get(1)) == 0, Skip.AMBIGUOUS_WORDS);
    return ranked.get(0).text;
  }

  private void visit(QueryBuilder query, boolean required, int depth)
      throws Skip.Signal, IOException {
    RequestShape.skipIf(depth > MAX_DEPTH, Skip.TOO_DEEP);
    if (query instanceof BoolQueryBuilder bool) {
      visitAll(bool.must(), required, depth);
      visitAll(bool.should(), required && bool.must().isEmpty(), depth);
    } else if (query instanceof DisMaxQueryBuilder disMax) {
      visitAll(disMax.innerQueries(), required, depth);
    } else if (query instanceof FunctionScoreQueryBuilder function) {
      visit(function.query(), required, depth + 1);
    } else if (query instanceof ScriptScoreQueryBuilder script) {
      visit(script.query(), required, depth + 1);
    } else if (query instanceof BoostingQueryBuilder boosting) {
      visit(boosting.positiveQuery(), required, depth + 1);
    } else if (query instanceof NestedQueryBuilder nested) {
      visit(nested.query(), required, depth + 1);
    } else if (query instanceof WrapperQueryBuilder wrapper) {
      visit(unwrap(wrapper), required, depth + 1);
    } else {
      visitText(query, required);
    }
  }

  private void visitAll(List<QueryBuilder> clauses, boolean required, int depth)
      throws Skip.Signal, IOException {
    for (QueryBuilder clause : clauses) {
      visit(clause, required, depth + 1);
    }
  }

  private void visitText(QueryBuilder query, boolean required) {
    if (query instanceof MultiMatchQueryBuilder match) {
      add(match.value(), match.fields().keySet(), required);
    } else if (query instanceof MatchQueryBuilder match) {
      add(match.value(), List.of(match.fieldName()), required);
    } else if (query instanceof MatchPhraseQueryBuilder match) {
      add(match.value(), List.of(match.fieldName()), required);
    } else if (query instanceof MatchPhrasePrefixQueryBuilder match) {
      add(match.value(), List.of(match.fieldName()), required);
    } else if (query instanceof MatchBoolPrefixQueryBuilder match) {
      add(match.value(), List.of(match.fieldName()), required);
    } else if (query instanceof SimpleQueryStringBuilder string) {
      add(QuerySyntax.words(string.value(), false), string.fields().keySet(), required);
    } else if (query instanceof QueryStringQueryBuilder string) {
      add(
          QuerySyntax.words(string.queryString(), true),
          string.defaultField() == null ? string.fields().keySet() : List.of(string.defaultField()),
          required);
    } else if (query.getName().equals("combined_fields")) {
      // Read from its JSON, because 2.19 has no such class.
      Json combined =
          new Json(
                  "query",
                  XContentHelper.convertToMap(JsonXContent.jsonXContent, query.toString(), false))
              .get(query.getName());
      add(
          combined.get("query").value(),
          combined.get("fields").strings().stream().map(field -> field.split("\\^")[0]).toList(),
          required);
    }
  }

  private void add(Object value, Collection<String> fields, boolean required) {
    boolean exactValue =
        !fields.isEmpty() && fields.stream().allMatch(field -> field.endsWith(".keyword"));
    if (value instanceof String text && !text.isEmpty() && !exactValue) {
      Candidate candidate = candidates.computeIfAbsent(text, Candidate::new);
      candidate.fields.addAll(fields.isEmpty() ? List.of("*") : fields);
      candidate.required |= required;
    }
  }

  private QueryBuilder unwrap(WrapperQueryBuilder wrapper) throws IOException {
    try (XContentParser parser =
        JsonXContent.jsonXContent.createParser(
            registry, LoggingDeprecationHandler.INSTANCE, wrapper.source())) {
      return AbstractQueryBuilder.parseInnerQueryBuilder(parser);
    }
  }
}
