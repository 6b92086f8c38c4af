package org.dssm.core.query;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.dssm.core.Skip;

/**
 * Finds what the user typed: the text of the full-text clauses that score. Where they hold several
 * texts, it is the one sought in most fields, then in a field of the model, then in a required
 * clause. The twin of query/text.py.
 */
public final class QueryText {
  private static final int MAX_DEPTH = 20;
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
      return modelFields.stream().anyMatch(this::seeks);
    }

    /** In the field itself, or in one of its multi-fields. */
    private boolean seeks(String modelField) {
      return fields.stream().anyMatch(field -> (field + ".").startsWith(modelField + "."));
    }
  }

  private final Map<String, Candidate> candidates = new HashMap<>();

  private QueryText() {}

  /** Returns the query text, and throws if there is none, or no telling which it is. */
  public static String find(Clause query, List<String> modelFields)
      throws Skip.Signal, IOException {
    QueryText found = new QueryText();
    found.visit(query, true, 1);
    List<Candidate> ranked = new ArrayList<>(found.candidates.values());
    Skip.NO_WORDS.when(ranked.isEmpty());
    if (ranked.size() == 1) {
      return ranked.get(0).text;
    }
    Comparator<Candidate> likelihood =
        Comparator.comparingInt(Candidate::breadth)
            .thenComparing(candidate -> candidate.seeksAny(modelFields))
            .thenComparing(candidate -> candidate.required);
    ranked.sort(likelihood.reversed());
    Skip.AMBIGUOUS_WORDS.when(likelihood.compare(ranked.get(0), ranked.get(1)) == 0);
    return ranked.get(0).text;
  }

  private void visit(Clause clause, boolean required, int depth) throws Skip.Signal, IOException {
    Skip.TOO_DEEP.when(depth > MAX_DEPTH);
    Clause.Text text = clause.text();
    if (text != null) {
      add(withoutSyntax(text), text.fields(), required);
      return;
    }
    List<Clause> must = clause.must();
    for (Clause inner : must) {
      visit(inner, required, depth + 1);
    }
    for (Clause inner : clause.otherScoring()) {
      visit(inner, required && must.isEmpty(), depth + 1);
    }
  }

  /** A value that is no string, such as a number, is no query text. */
  static String withoutSyntax(Clause.Text text) {
    if (!(text.value() instanceof String written)) {
      return "";
    }
    return switch (text.syntax()) {
      case PLAIN -> written;
      case SIMPLE_QUERY_STRING -> QuerySyntax.withoutSyntax(written, false);
      case QUERY_STRING -> QuerySyntax.withoutSyntax(written, true);
    };
  }

  private void add(String text, Collection<String> fields, boolean required) {
    boolean exactValue =
        !fields.isEmpty() && fields.stream().allMatch(field -> field.endsWith(".keyword"));
    if (!text.isEmpty() && !exactValue) {
      Candidate candidate = candidates.computeIfAbsent(text, Candidate::new);
      candidate.fields.addAll(fields.isEmpty() ? List.of("*") : fields);
      candidate.required |= required;
    }
  }
}
