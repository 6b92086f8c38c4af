package org.dssm.core.query;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;

/**
 * Finds the clauses that may let more documents through: those that seek the query text in the
 * model's first field, by any of its names. Any other clause may be a filter, and so may one with
 * syntax of its own. The twin of query/widening.py.
 */
public record Widening(Set<String> parts, String title, TextPlace place, Widen widen) {
  /** Makes the replacement of such a clause, given the fields that it searches. */
  public interface Widen {
    Clause apply(Clause clause, Set<String> fields) throws IOException;
  }

  /**
   * A copy of a query that is widened just enough, or null if it has no such clause. Of required
   * clauses that is each, and of optional ones the first.
   */
  public Clause apply(Clause query) throws IOException {
    return widened(query, place.namesOf(title), widen);
  }

  /**
   * Those of the searched fields that hold one of the model's. A pattern gives one name for each
   * field that it covers. If none does, as in a search of children, it gives the model's own.
   */
  public static List<String> holding(
      Iterable<String> searched, List<String> modelFields, TextPlace place) {
    Set<String> fields = new TreeSet<>();
    for (String sought : searched) {
      for (String field : modelFields) {
        place.namesOf(field).stream()
            .filter(name -> Sought.covers(sought, name))
            .findFirst()
            .ifPresent(name -> fields.add(sought.contains("*") ? name : sought));
      }
    }
    return fields.isEmpty() ? modelFields : List.copyOf(fields);
  }

  private Clause widened(Clause query, List<String> names, Widen how) throws IOException {
    if (query.kind().equals("nested")) {
      return widenedJoin(query, names, how);
    }
    if (query.text() != null) {
      return widenedText(query, names, how);
    }
    if (query.hasMinScore()) { // That is a bar for BM25's own scores.
      return null;
    }
    List<Clause> must = new ArrayList<>(query.must());
    List<Clause> others = new ArrayList<>(query.otherScoring());
    boolean changed = false;
    for (int i = 0; i < must.size(); i++) {
      changed |= replace(must, i, widened(must.get(i), names, how));
    }
    for (int i = 0; i < others.size() && !changed; i++) {
      changed = replace(others, i, widened(others.get(i), names, how));
    }
    return changed ? query.withScoring(must, others) : null;
  }

  private static boolean replace(List<Clause> clauses, int i, Clause widened) {
    if (widened != null) {
      clauses.set(i, widened);
    }
    return widened != null;
  }

  /**
   * What it wraps runs on other documents. So it is widened as a whole, and all but its text stays
   * as a filter.
   */
  private Clause widenedJoin(Clause join, List<String> names, Widen how) throws IOException {
    Set<String> searched = new HashSet<>();
    Widen orAnything =
        (clause, fields) -> {
          searched.addAll(fields);
          Clause anything = clause.group(List.of(), List.of(), 1);
          return clause.group(List.of(), List.of(clause, anything), 1);
        };
    // A search that finds its hits only by their children's text has no clause on the title.
    Set<String> usual = place.sought.fields();
    List<String> inside =
        Sought.overlap(usual, names)
            ? names
            : Stream.concat(names.stream(), usual.stream()).toList();
    Clause withoutText = widened(join.otherScoring().get(0), inside, orAnything);
    return withoutText == null
        ? null
        : how.apply(join, searched).filteredBy(join.joining(withoutText));
  }

  private Clause widenedText(Clause clause, List<String> names, Widen how) throws IOException {
    List<QuerySyntax.Term> terms = clause.terms();
    if (terms != null && !QuerySyntax.isOnlyWords(terms)) {
      return null;
    }
    for (Sought text : Sought.by(clause)) {
      if (parts.contains(text.key()) && coverAny(text.fields(), names)) {
        return how.apply(clause, text.fields());
      }
    }
    return null;
  }

  private static boolean coverAny(Set<String> searched, List<String> names) {
    return searched.stream()
        .anyMatch(one -> names.stream().anyMatch(name -> Sought.covers(one, name)));
  }
}
