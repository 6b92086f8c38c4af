package org.dssm.core.query;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/**
 * A search's rules, which boost, demote or pin. Hits that meet the same {@code conditions} are
 * <em>peers</em>: the rules treat them alike. The twin of query/rules.py.
 *
 * @param text with no rules, this is the whole query
 */
public record Rules(boolean exist, List<Clause> conditions, TextPart text) {
  /** Beside the query text, these match its words in other ways, or favour no document. */
  private static final Set<String> LEXICAL =
      Set.of("regexp", "intervals", "common", "more_like_this", "match_all", "match_none");

  /** These give each document a number of its own, and so single none out. */
  private static final Set<String> FEATURES =
      Set.of(
          "rank_feature",
          "distance_feature",
          "knn",
          "neural",
          "neural_sparse",
          "sparse_vector",
          "semantic");

  /**
   * The smallest clause that holds all of the query text, and what stands around it.
   *
   * @param putBack makes the whole query, with another clause in its place
   */
  public record TextPart(
      Clause clause, List<Clause> filters, List<Clause> exclusions, UnaryOperator<Clause> putBack) {
    TextPart(Clause whole) {
      this(whole, List.of(), List.of(), UnaryOperator.identity());
    }
  }

  /** If the query text's parts are unknown, any full-text clause is taken for one. */
  public static Rules of(Request request, QueryText queryText) throws IOException {
    Clause query = request.query();
    Finder finder = new Finder(query, queryText);
    finder.visit(query, false);
    List<Clause> boostedIndexes = request.boostedIndexes();
    boolean inTheQuery = finder.hasFunctions || !finder.conditions.isEmpty();
    if (!inTheQuery && request.rescorers().isEmpty() && boostedIndexes.isEmpty()) {
      return new Rules(false, List.of(), new TextPart(query));
    }
    for (Request.Rescorer rescorer : request.rescorers()) {
      if (rescorer.query() != null) {
        finder.visit(rescorer.query(), true);
      }
    }
    List<Clause> conditions = joined(finder.conditions, boostedIndexes);
    TextPart whole = new TextPart(query);
    if (request.minScore() == null) {
      return new Rules(true, conditions, finder.narrowed(whole));
    }
    // The same documents clear a bar, if they trade the very scores that it applies to.
    return new Rules(true, joined(conditions, List.of(request.clearingMinScore())), whole);
  }

  private static List<Clause> joined(List<Clause> first, List<Clause> second) {
    return Stream.concat(first.stream(), second.stream()).toList();
  }

  private static final class Finder {
    private final Set<String> keys;
    final List<Clause> conditions = new ArrayList<>();
    boolean hasFunctions;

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

    /** Only a clause that some hits match and others don't can tell hits apart. */
    void visit(Clause clause, boolean isOptional) throws IOException {
      String kind = clause.kind();
      hasFunctions |= clause.hasFunctions() || FEATURES.contains(kind);
      conditions.addAll(clause.conditions());
      if (clause.hasMinScore()) {
        conditions.add(clause);
      }
      List<Clause> must = clause.must();
      List<Clause> others = clause.otherScoring();
      if (kind.equals("hybrid")) { // Its queries are rankings side by side.
        for (Clause inner : others) {
          if (hasText(inner)) {
            visit(inner, isOptional);
          }
        }
        return;
      }
      boolean holdsScoring = !must.isEmpty() || !others.isEmpty();
      if (kind.equals("nested") || !(holdsScoring || kind.equals("bool"))) {
        if (isOptional && knowsText && !belongsToText(clause) && !FEATURES.contains(kind)) {
          conditions.add(clause);
        }
        return;
      }
      List<Clause> filters = clause.filters();
      if (isOptional && holdsScoring) {
        for (Clause inner : joined(filters, clause.exclusions())) {
          if (!hasText(inner)) {
            conditions.add(inner);
          }
        }
      }
      for (Clause inner : must) {
        visit(inner, isOptional);
      }
      boolean hasAlternatives = must.size() + filters.size() + others.size() > 1;
      for (Clause inner : others) {
        visit(inner, isOptional || hasAlternatives);
      }
    }

    /** Goes down through the query, for as long as one clause holds all of the text. */
    TextPart narrowed(TextPart part) throws IOException {
      Clause outer = withTextGrouped(part.clause);
      List<Clause> must = outer.must();
      List<Clause> scoring = joined(must, outer.otherScoring());
      List<Integer> holders = new ArrayList<>();
      for (int position = 0; position < scoring.size(); position++) {
        if (hasText(scoring.get(position))) {
          holders.add(position);
        }
      }
      if (holders.size() != 1 || outer.kind().equals("nested") || outer.hasMinScore()) {
        return part;
      }
      int position = holders.get(0);
      UnaryOperator<Clause> putBack =
          replacement -> {
            List<Clause> changed = new ArrayList<>(scoring);
            changed.set(position, replacement);
            List<Clause> others = changed.subList(must.size(), changed.size());
            return part.putBack.apply(outer.withScoring(changed.subList(0, must.size()), others));
          };
      Clause holder = scoring.get(position);
      List<Clause> alsoRequired = must.stream().filter(inner -> inner != holder).toList();
      List<Clause> filters = joined(part.filters, joined(outer.filters(), alsoRequired));
      return narrowed(
          new TextPart(holder, filters, joined(part.exclusions, outer.exclusions()), putBack));
    }

    /**
     * Puts a bool's several text clauses into one, apart from its rules. It still matches and
     * scores the same.
     */
    private Clause withTextGrouped(Clause clause) throws IOException {
      if (!clause.kind().equals("bool")) {
        return clause;
      }
      Divided must = divided(clause.must());
      Divided should = divided(clause.otherScoring());
      String least = clause.minimumShouldMatch();
      boolean canMoveShould = least == null || (least.equals("1") && must.ofText.isEmpty());
      boolean hasRules = !must.others.isEmpty() || !should.others.isEmpty();
      if (!canMoveShould || !hasRules || must.ofText.size() + should.ofText.size() < 2) {
        return clause;
      }
      List<Clause> group = List.of(clause.newBool(must.ofText, should.ofText));
      return must.ofText.isEmpty()
          ? clause.withScoring(must.others, joined(group, should.others))
          : clause.withScoring(joined(group, must.others), should.others);
    }

    private record Divided(List<Clause> ofText, List<Clause> others) {}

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
