package org.dssm.core.query;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.dssm.core.model.Model;

/**
 * Reduces a query string to its query text, without operators, exclusions and {@code field:value}
 * filters. The twin of query/syntax.py.
 */
public final class QuerySyntax {
  private static final Pattern TERM =
      Pattern.compile(
          "(?<not>[-!]|NOT +)?\\+?(?:(?<field>[^"
              + " :()\"\\\\]++):)?(?<text>\"[^\"]*+\"|\\([^()]*+\\)|[\\[{][^\\]}]*+[\\]}]|[^"
              + " ()\"^~]++)(?:[\\^~][0-9.]*+)*+");
  private static final Set<String> OPERATORS = Set.of("AND", "OR", "&&", "||", "|", "+");

  private static final Pattern ESCAPED = Pattern.compile("\\\\.");
  private static final Pattern SYNTAX =
      Pattern.compile("[\"()\\[\\]{}:<>=~^*?/|&!+\\\\]|(?<!\\S)(-|(AND|OR|NOT)(?!\\S))");

  private QuerySyntax() {}

  /** Whether a query string may be more than words. */
  static boolean hasSyntax(String query) {
    return SYNTAX.matcher(ESCAPED.matcher(query).replaceAll("_")).find();
  }

  /**
   * Only {@code query_string} has {@code fields}. If all terms name one, the first is taken for the
   * query text.
   */
  public static String withoutSyntax(String query, boolean fields) {
    List<String> free = new ArrayList<>();
    List<String> fielded = new ArrayList<>();
    Matcher term = TERM.matcher(query.substring(0, Math.min(query.length(), Model.MAX_CHARACTERS)));
    while (term.find()) {
      String text = term.group("text");
      if (term.group("not") == null && !OPERATORS.contains(text)) {
        String words =
            text.startsWith("(")
                ? withoutSyntax(text.substring(1, text.length() - 1), fields)
                : text;
        if (term.group("field") == null) {
          free.add(words);
        } else if (fields) {
          fielded.add(words);
        } else {
          free.add(term.group("field") + " " + words);
        }
      }
    }
    return free.isEmpty() && !fielded.isEmpty() ? fielded.get(0) : String.join(" ", free);
  }
}
