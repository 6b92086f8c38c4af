package org.dssm.core.query;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.dssm.core.Wildcard;

/**
 * Finds the clauses that may let more documents through: those that seek the query text in the
 * model's first field. Any other clause may be a filter, and so may one with syntax of its own. The
 * twin of query/widening.py.
 */
public record Widening(String text, String title, Widen widen) {
  /** Makes the replacement of such a clause, given the fields that it searches. */
  public interface Widen {
    Clause apply(Clause clause, List<String> fields);
  }

  /**
   * A copy of a query that is widened just enough, or null if it has no such clause. Of required
   * clauses that is each, and of optional ones the first.
   */
  public Clause apply(Clause query) throws IOException {
    Clause.Text sought = query.isNested() ? query.otherScoring().get(0).text() : query.text();
    if (sought != null) {
      List<String> fields = sought.fields().isEmpty() ? List.of("*") : List.copyOf(sought.fields());
      boolean seeksTitle = fields.stream().anyMatch(field -> covers(field, title));
      return seeksTitle && isPlainText(sought) ? widen.apply(query, fields) : null;
    }
    // A least score is a bar for BM25's own scores.
    if (query.isNested() || query.hasMinScore()) {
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
        if (covers(sought, field)) {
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

  private boolean isPlainText(Clause.Text sought) {
    boolean mayFilter =
        sought.syntax() != Clause.Syntax.PLAIN
            && QuerySyntax.hasSyntax(String.valueOf(sought.value()));
    return !mayFilter && QueryText.withoutSyntax(sought).equals(text);
  }

  /** Whether a clause's field, or pattern of fields, is this field or one of its multi-fields. */
  private static boolean covers(String sought, String field) {
    return (sought + ".").startsWith(field + ".") || Wildcard.matches(sought, field);
  }
}
