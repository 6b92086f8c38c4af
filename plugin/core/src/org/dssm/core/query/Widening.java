package org.dssm.core.query;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;

/**
 * Finds the clauses that may let more documents through: those that seek the query text in the
 * model's first field. Any other clause may be a filter, and so may one with syntax of its own. The
 * twin of query/widening.py.
 */
public record Widening(Set<String> parts, String title, Widen widen) {
  /** Makes the replacement of such a clause, given the fields that it searches. */
  public interface Widen {
    Clause apply(Clause clause, Set<String> fields) throws IOException;
  }

  /**
   * A copy of a query that is widened just enough, or null if it has no such clause. Of required
   * clauses that is each, and of optional ones the first.
   */
  public Clause apply(Clause query) throws IOException {
    // What it wraps runs on nested documents, so it is widened as a whole.
    if (query.kind().equals("nested")) {
      return widenedText(query, query.otherScoring().get(0));
    }
    if (query.text() != null) {
      return widenedText(query, query);
    }
    if (query.hasMinScore()) { // That is a bar for BM25's own scores.
      return null;
    }
    List<Clause> must = new ArrayList<>(query.must());
    List<Clause> others = new ArrayList<>(query.otherScoring());
    boolean changed = false;
    for (int i = 0; i < must.size(); i++) {
      changed |= widenAt(must, i);
    }
    for (int i = 0; i < others.size() && !changed; i++) {
      changed = widenAt(others, i);
    }
    return changed ? query.withScoring(must, others) : null;
  }

  /** Those of the searched fields that hold one of the model's. A pattern gives those it covers. */
  public static List<String> holding(Iterable<String> searched, List<String> modelFields) {
    Set<String> fields = new TreeSet<>();
    for (String sought : searched) {
      for (String field : modelFields) {
        if (Sought.covers(sought, field)) {
          fields.add(sought.contains("*") ? field : sought);
        }
      }
    }
    return List.copyOf(fields);
  }

  private boolean widenAt(List<Clause> clauses, int i) throws IOException {
    Clause widened = apply(clauses.get(i));
    if (widened != null) {
      clauses.set(i, widened);
    }
    return widened != null;
  }

  private Clause widenedText(Clause whole, Clause seeking) throws IOException {
    List<QuerySyntax.Term> terms = seeking.terms();
    if (terms != null && !QuerySyntax.isOnlyWords(terms)) {
      return null;
    }
    for (Sought text : Sought.by(seeking)) {
      boolean seeksTitle = text.fields().stream().anyMatch(field -> Sought.covers(field, title));
      if (seeksTitle && parts.contains(text.key())) {
        return widen.apply(whole, text.fields());
      }
    }
    return null;
  }
}
