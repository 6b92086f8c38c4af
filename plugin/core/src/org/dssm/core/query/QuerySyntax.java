package org.dssm.core.query;

import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/** Reads the user's words from the terms of a query string. The twin of query/syntax.py. */
public final class QuerySyntax {
  private static final Pattern SPACES = Pattern.compile("\\s+", Pattern.UNICODE_CHARACTER_CLASS);

  /** A filter is an exclusion, a range or the like. */
  public enum Kind {
    WORD,
    WILDCARD,
    FUZZY,
    PHRASE,
    FILTER
  }

  /** The operator before a term. A {@code +} counts as {@code AND}. */
  public enum Joint {
    NONE,
    AND,
    OR
  }

  /** A word or a phrase, without its syntax. Its field is empty if it names none. */
  public record Term(String text, Kind kind, String field, double boost, Joint joint) {
    List<String> words() {
      return SPACES.splitAsStream(text).filter(word -> !word.isEmpty()).toList();
    }
  }

  private QuerySyntax() {}

  /**
   * The words that are sought in each field, without filters. A word that comes again in another
   * way, such as in a phrase or with a boost, was typed only once.
   */
  public static Map<String, String> textsByField(List<Term> terms) {
    Map<String, StringBuilder> words = new LinkedHashMap<>();
    Map<List<String>, Term> firsts = new HashMap<>();
    for (Term term : terms) {
      for (String word : term.words()) {
        Term first = firsts.computeIfAbsent(List.of(term.field, word), unused -> term);
        if (first.kind == term.kind && first.boost == term.boost) {
          words.computeIfAbsent(term.field, unused -> new StringBuilder()).append(' ').append(word);
        }
      }
    }
    Map<String, String> texts = new LinkedHashMap<>();
    words.forEach((field, text) -> texts.put(field, text.substring(1)));
    return texts;
  }

  /** Whether it only seeks one text, in whatever ways. Anything else in it may be a filter. */
  public static boolean isOnlyWords(List<Term> terms) {
    // An application joins prefixes with AND. Between whole words, that may be how it adds a
    // filter.
    boolean mayRequire =
        terms.stream().allMatch(term -> term.kind == Kind.WILDCARD || term.kind == Kind.FUZZY);
    Set<String> unquoted = new HashSet<>();
    Set<String> quoted = new HashSet<>();
    for (int i = 0; i < terms.size(); i++) {
      Term term = terms.get(i);
      boolean changesField = i > 0 && !term.field.equals(terms.get(i - 1).field);
      if (term.kind == Kind.FILTER
          || (term.joint == Joint.AND && !mayRequire)
          || (changesField && term.joint != Joint.OR)) {
        return false;
      }
      (term.kind == Kind.PHRASE ? quoted : unquoted).addAll(term.words());
    }
    return unquoted.containsAll(quoted) && Set.copyOf(textsByField(terms).values()).size() == 1;
  }
}
