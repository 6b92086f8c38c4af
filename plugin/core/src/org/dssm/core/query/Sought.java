package org.dssm.core.query;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.dssm.core.Skip;
import org.dssm.core.Wildcard;

/**
 * One text, as one clause seeks it. The twin of query/sought.py.
 *
 * @param boost of the clause, and of all those around it
 */
record Sought(
    String text,
    Set<String> fields,
    double boost,
    boolean required,
    boolean isPattern,
    boolean isPhrase) {
  static final int MAX_DEPTH = 20;

  /** As plain words. */
  Sought(String text, Set<String> fields, double boost, boolean required) {
    this(text, fields, boost, required, false, false);
  }

  /** What a query seeks in its clauses that score, in the order in which it is written. */
  static List<Sought> in(Clause query) throws Skip.Signal, IOException {
    List<Sought> found = new ArrayList<>();
    collect(query, 1, true, 1, found);
    return found;
  }

  /** What this one clause seeks. A value that is no string, such as a number, is no text. */
  static List<Sought> by(Clause clause) {
    Clause.Text text = clause.text();
    if (text == null || !(text.value() instanceof String written)) {
      return List.of();
    }
    Set<String> fields = text.fields().isEmpty() ? Set.of("*") : Set.copyOf(text.fields());
    List<QuerySyntax.Term> terms = clause.terms();
    if (terms == null) {
      boolean isPattern = Clause.PATTERNS.contains(clause.kind());
      return List.of(new Sought(written, fields, 1, true, isPattern, clause.isPhrase()));
    }
    Set<String> ownWords = new LinkedHashSet<>();
    List<Sought> elsewhere = new ArrayList<>();
    for (Map.Entry<String, String> words : QuerySyntax.textsByField(terms).entrySet()) {
      Set<String> named = Set.of(words.getKey());
      if (words.getKey().isEmpty() || named.equals(fields)) {
        ownWords.add(words.getValue());
      } else {
        elsewhere.add(new Sought(words.getValue(), named, 1, true));
      }
    }
    // Beside words for its own fields, those for other fields are filters.
    return ownWords.isEmpty()
        ? elsewhere
        : List.of(new Sought(String.join(" ", ownWords), fields, 1, true));
  }

  /** Whether a clause's field, or pattern of fields, is this field or one of its multi-fields. */
  static boolean covers(String sought, String field) {
    boolean isWithin =
        sought.startsWith(field)
            && (sought.length() == field.length() || sought.charAt(field.length()) == '.');
    return isWithin || (sought.contains("*") && Wildcard.matches(sought, field));
  }

  /** Whether any of some fields holds the same text as any of some others. */
  static boolean overlap(Collection<String> some, Collection<String> others) {
    for (String one : some) {
      for (String other : others) {
        if (covers(one, other) || covers(other, one)) {
          return true;
        }
      }
    }
    return false;
  }

  /** The text without letter case, quotes or wildcards, in which clauses may differ. */
  String key() {
    StringBuilder key = new StringBuilder(text.length());
    boolean endsWord = false;
    for (char character : text.toLowerCase(Locale.ROOT).toCharArray()) {
      boolean isSpace = Character.isWhitespace(character) || Character.isSpaceChar(character);
      if (isSpace || "*?\"".indexOf(character) >= 0) {
        endsWord = !key.isEmpty();
      } else {
        key.append(endsWord ? " " : "").append(character);
        endsWord = false;
      }
    }
    return key.toString();
  }

  /** Whether it is sought only as a whole value. */
  boolean isExactValue() {
    return fields.stream().allMatch(field -> field.endsWith(".keyword"));
  }

  Sought withText(String other) {
    return new Sought(other, fields, boost, required, isPattern, isPhrase);
  }

  Sought weighed(double otherBoost, boolean isRequired) {
    return new Sought(text, fields, otherBoost, isRequired, isPattern, isPhrase);
  }

  /** Whether both are sought in the same way. */
  boolean hasPlaceOf(Sought other) {
    return fields.equals(other.fields) && weighsAs(other);
  }

  /** Whether both have the same boost, and are both required or both optional. */
  boolean weighsAs(Sought other) {
    double tolerance = 1e-4 * Math.max(boost, other.boost);
    return required == other.required && Math.abs(boost - other.boost) <= tolerance;
  }

  private static void collect(
      Clause clause, double outerBoost, boolean required, int depth, List<Sought> found)
      throws Skip.Signal, IOException {
    Skip.TOO_DEEP.when(depth > MAX_DEPTH);
    double boost = outerBoost * clause.boost();
    for (Sought own : by(clause)) {
      found.add(own.weighed(boost, required));
    }
    List<Clause> must = clause.must();
    for (Clause inner : must) {
      collect(inner, boost, required, depth + 1, found);
    }
    String least = clause.minimumShouldMatch();
    boolean othersAreRequired = required && (must.isEmpty() || least != null && !least.equals("0"));
    for (Clause inner : clause.otherScoring()) {
      collect(inner, boost, othersAreRequired, depth + 1, found);
    }
  }
}
