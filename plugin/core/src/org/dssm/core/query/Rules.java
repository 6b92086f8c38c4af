package org.dssm.core.query;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/**
 * Where the text clause stands among a query's rules, which boost, demote or pin. The twin of
 * query/rules.py.
 *
 * @param text the text clause: the smallest one that holds all of the query text. With no rules, it
 *     is the whole query
 * @param textAlone the same object, unless there are rules between its parts. Those are left out
 * @param putBack makes a query that scores as the whole one does, with another clause in the text
 *     clause's place
 * @param onlyMultiply whether a hit's score is its text score times a number of its own
 */
public record Rules(
    boolean exist,
    Clause text,
    Clause textAlone,
    UnaryOperator<Clause> putBack,
    boolean onlyMultiply) {
  /** Beside the query text, these match its words in other ways, or favour no document. */
  private static final Set<String> LEXICAL =
      Set.of("regexp", "intervals", "common", "more_like_this", "match_all", "match_none");

  /**
   * These give each document a number of its own, and so are rules even where they are required.
   */
  private static final Set<String> FEATURES =
      Set.of(
          "rank_feature",
          "distance_feature",
          "knn",
          "neural",
          "neural_sparse",
          "sparse_vector",
          "semantic");

  /** If the query text's parts are unknown, any full-text clause is taken for one. */
  public static Rules of(Clause query, QueryText queryText) throws IOException {
    Finder finder = new Finder(query, queryText);
    if (!finder.hasRules(query)) {
      return new Rules(false, query, query, UnaryOperator.identity(), true);
    }
    Narrowed narrowed = finder.narrowed(query);
    Clause text = narrowed.text;
    Clause alone = Objects.requireNonNullElse(finder.withoutRules(text, false), text);
    return new Rules(true, text, alone, narrowed.putBack, narrowed.onlyMultiplies && alone == text);
  }

  /** Whether any clause of a query scores by the query text. */
  public static boolean seeksText(Clause query, QueryText queryText) throws IOException {
    return new Finder(query, queryText).knowsText;
  }

  private static List<Clause> joined(List<Clause> first, List<Clause> second) {
    return Stream.concat(first.stream(), second.stream()).toList();
  }

  private record Narrowed(Clause text, UnaryOperator<Clause> putBack, boolean onlyMultiplies) {}

  private record Divided(List<Clause> ofText, List<Clause> others) {}

  private static final class Finder {
    private final Set<String> keys;

    /** If not, the text is in clauses of other kinds, which can't be told from rules. */
    private final boolean knowsText;

    Finder(Clause query, QueryText queryText) throws IOException {
      keys = new HashSet<>(queryText.parts());
      keys.addAll(queryText.synonyms());
      knowsText = hasText(query);
    }

    boolean hasText(Clause clause) throws IOException {
      for (Sought text : Sought.by(clause)) {
        if (!text.isExactValue() && (keys.isEmpty() || keys.contains(text.key()))) {
          return true;
        }
      }
      if (clause.kind().equals("nested") && clause.otherScoring().get(0).hasFunctions()) {
        return false;
      }
      for (Clause inner : joined(clause.must(), clause.otherScoring())) {
        if (hasText(inner)) {
          return true;
        }
      }
      return false;
    }

    boolean hasRules(Clause clause) throws IOException {
      return withoutRules(clause, false) != clause;
    }

    /** Gives the very same clause if it has no rule, and null if it is nothing else. */
    Clause withoutRules(Clause clause, boolean isOptional) throws IOException {
      String kind = clause.kind();
      List<Clause> must = clause.must();
      List<Clause> others = clause.otherScoring();
      if (kind.equals("nested") || (must.isEmpty() && others.isEmpty())) {
        boolean tellsHitsApart = isOptional && knowsText && !belongsToText(clause);
        boolean isRule = FEATURES.contains(kind) || (tellsHitsApart && !kind.equals("bool"));
        return isRule ? null : clause;
      }
      List<Clause> filters = clause.filters();
      boolean othersAreOptional = isOptional || must.size() + filters.size() + others.size() > 1;
      List<Clause> keptMust = eachWithoutRules(must, isOptional);
      List<Clause> keptOthers = eachWithoutRules(others, othersAreOptional);
      boolean hasCondition = isOptional && !allHaveText(joined(filters, clause.exclusions()));
      boolean keepsAll = keptMust.equals(must) && keptOthers.equals(others);
      if (keepsAll && !hasCondition && !clause.hasFunctions()) {
        return clause;
      }
      boolean keepsNone = keptMust.isEmpty() && keptOthers.isEmpty();
      return keepsNone ? null : clause.group(keptMust, keptOthers, clause.boost());
    }

    /** Goes down through a query, for as long as that leaves rules outside the text clause. */
    Narrowed narrowed(Clause clause) throws IOException {
      Divided must = divided(clause.must());
      Divided should = divided(clause.otherScoring());
      List<Clause> holders = joined(must.ofText, should.ofText);
      boolean isGrouped = holders.size() > 1;
      boolean isAllText = isGrouped && must.others.isEmpty() && should.others.isEmpty();
      if (holders.isEmpty() || isAllText || !hasRules(clause)) {
        return new Narrowed(clause, UnaryOperator.identity(), true);
      }
      Narrowed inside =
          narrowed(isGrouped ? clause.group(must.ofText, should.ofText, 1) : holders.get(0));
      // A group counts as one clause, and a least score is for the original scores.
      boolean copyWouldDiffer =
          clause.hasMinScore() || (isGrouped && clause.minimumShouldMatch() != null);
      UnaryOperator<Clause> putBack =
          replacement -> {
            List<Clause> inner = List.of(inside.putBack.apply(replacement));
            boolean isRequired = !must.ofText.isEmpty();
            List<Clause> required = isRequired ? joined(inner, must.others) : must.others;
            List<Clause> optional = isRequired ? should.others : joined(inner, should.others);
            return copyWouldDiffer
                ? clause.scoringBy(required, optional)
                : clause.withScoring(required, optional);
          };
      boolean addsNothing = must.others.isEmpty() && should.others.isEmpty();
      return new Narrowed(
          inside.text, putBack, inside.onlyMultiplies && addsNothing && clause.onlyMultiplies());
    }

    private List<Clause> eachWithoutRules(List<Clause> clauses, boolean areOptional)
        throws IOException {
      List<Clause> kept = new ArrayList<>();
      for (Clause clause : clauses) {
        Clause alone = withoutRules(clause, areOptional);
        if (alone != null) {
          kept.add(alone);
        }
      }
      return kept;
    }

    private boolean allHaveText(List<Clause> clauses) throws IOException {
      for (Clause clause : clauses) {
        if (!hasText(clause)) {
          return false;
        }
      }
      return true;
    }

    private Divided divided(List<Clause> clauses) throws IOException {
      Divided divided = new Divided(new ArrayList<>(), new ArrayList<>());
      for (Clause clause : clauses) {
        (belongsToText(clause) ? divided.ofText : divided.others).add(clause);
      }
      return divided;
    }

    private boolean belongsToText(Clause clause) throws IOException {
      String kind = clause.kind();
      if (Clause.PATTERNS.contains(kind)) {
        return keys.isEmpty()
            || Sought.by(clause).stream().map(Sought::key).anyMatch(this::overlapsText);
      }
      boolean isLexical = LEXICAL.contains(kind) || kind.startsWith("span_");
      return isLexical || kind.equals(Clause.ADDED) || hasText(clause);
    }

    private boolean overlapsText(String piece) {
      return keys.stream().anyMatch(key -> key.contains(piece) || piece.contains(key));
    }
  }
}
