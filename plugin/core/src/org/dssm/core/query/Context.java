package org.dssm.core.query;

import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Finds a search's context: the value that its filters require. The twin of query/context.py. */
public final class Context {
  private static final Set<String> WRAPPERS =
      Set.of("function_score", "script_score", "boosting", Request.HYBRID);

  private Context() {}

  /** The one value of {@code field} that the filters require. Null for none, or for several. */
  public static String of(List<Clause> filters, String field) throws IOException {
    Set<String> values = new HashSet<>();
    collect(filters, withoutKeyword(field), values);
    return values.size() == 1 ? values.iterator().next() : null;
  }

  private static void collect(List<Clause> clauses, String field, Set<String> values)
      throws IOException {
    for (Clause clause : clauses) {
      Clause.Text value = clause.value();
      if (value != null
          && value.fields().stream().anyMatch(one -> withoutKeyword(one).equals(field))) {
        values.add(String.valueOf(value.value()));
      }

      List<Clause> must = clause.must();
      List<Clause> filters = clause.filters();
      collect(must, field, values);
      collect(filters, field, values);
      List<Clause> others = clause.otherScoring();
      boolean isOnlyChoice = others.size() == 1 && must.isEmpty() && filters.isEmpty();
      if (WRAPPERS.contains(clause.kind()) || (clause.kind().equals("bool") && isOnlyChoice)) {
        collect(others, field, values);
      } else if (clause.constantFilter() != null) {
        collect(List.of(clause.constantFilter()), field, values);
      }
    }
  }

  private static String withoutKeyword(String field) {
    return field.endsWith(".keyword") ? field.substring(0, field.lastIndexOf('.')) : field;
  }
}
