package org.dssm.core.search;

import java.util.List;
import org.dssm.core.clicks.Keys;
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.Model;
import org.dssm.core.query.TextPlace;
import org.dssm.core.query.Widening;

/**
 * The documents that a text clause is widened by: those clicked for the query, its neighbours, and
 * in a rescue those that are spelt almost like it. The twin of backends/client/additions.py.
 *
 * @param chosen those that were clicked, and those that an override puts first
 * @param spelling null unless the search is being rescued
 */
public record Additions(
    Scoring.Vectors vectors, EncodedQuery query, List<Keys> chosen, Spelling spelling) {
  /** A fuzzy match of the query text. */
  public record Spelling(String text, List<String> fields) {
    public static final int MAX_EXPANSIONS = 10;

    /** Nonsense is often near one word by chance, and seldom near most of several. */
    public static final String WORDS_NEEDED = "2<-34%";

    /** Each word costs the engine an automaton for each field. */
    private static final int MAX_CHARACTERS = 100;

    /** Of the {@code searched} fields, it looks in those that hold the model's text. */
    static Spelling of(String text, Iterable<String> searched, Model model, TextPlace place) {
      int characters = Math.min(text.codePointCount(0, text.length()), MAX_CHARACTERS);
      String start = text.substring(0, text.offsetByCodePoints(0, characters));
      return new Spelling(start, Widening.holding(searched, model.fields(), place));
    }
  }
}
