package org.dssm.core.query;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.dssm.core.model.Model;

/**
 * Reduces a query string to its words, without operators and exclusions. The twin of
 * query/syntax.py.
 */
public final class QuerySyntax {
  static final Set<String> KINDS = Set.of("query_string", "simple_query_string");

  private static final String PHRASE = "\"[^\"]*+\"";
  private static final String GROUP = "\\((?:[^()]++|\\([^()]*+\\))*+\\)";
  private static final String RANGE = "[\\[{][^\\]}]*+[\\]}]";
  private static final String WORD = "[^ ()\"^~]++";
  private static final Pattern TERM =
      Pattern.compile(
          "(?<not>[-!]|NOT +)?\\+?(?:(?<field>[^ :()\"\\\\]++):)?"
              + ("(?<text>" + String.join("|", PHRASE, GROUP, RANGE, WORD) + ")")
              + "(?:[\\^~][0-9.]*+)*+");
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
   * The words that a query string seeks in each field. Those that name no field are under "". Only
   * {@code query_string} has {@code fields}.
   */
  public static Map<String, String> textsByField(String query, boolean fields) {
    Map<String, String> texts = new LinkedHashMap<>();
    addTerms(query.substring(0, Math.min(query.length(), Model.MAX_CHARACTERS)), "", fields, texts);
    return texts;
  }

  private static void addTerms(
      String query, String outerField, boolean fields, Map<String, String> texts) {
    Matcher term = TERM.matcher(query);
    while (term.find()) {
      String text = term.group("text");
      if (term.group("not") != null || OPERATORS.contains(text)) {
        continue;
      }
      String named = term.group("field");
      String field = named != null && fields ? named : outerField;
      if (named != null && !fields) {
        addWord(texts, field, named);
      }
      if (text.startsWith("(")) {
        addTerms(text.substring(1, text.length() - 1), field, fields, texts);
      } else {
        addWord(texts, field, text);
      }
    }
  }

  private static void addWord(Map<String, String> texts, String field, String word) {
    texts.merge(field, word, (earlier, later) -> earlier + " " + later);
  }
}
