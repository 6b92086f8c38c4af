package org.dssm.core.model;

import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;
import org.dssm.core.Json;

/** Folds text by the bundle's own table, never by the JDK's Unicode data. See alphabet.py. */
final class Alphabet {
  private final BitSet letters;
  private final BitSet symbols;
  private final Map<Integer, String> folds = new HashMap<>();
  private final String[] ascii = new String[128];

  Alphabet(Json table) {
    letters = ranges(table.get("letters"));
    symbols = ranges(table.get("symbols"));
    for (String code : table.get("folds").keys()) {
      folds.put(Integer.valueOf(code), table.get("folds").get(code).string());
    }
    for (int code = 0; code < ascii.length; code++) {
      ascii[code] = fold(code);
    }
  }

  /** The words of the first {@code limit} code points, with one or more spaces between them. */
  String fold(String text, int limit) {
    StringBuilder folded = new StringBuilder(Math.min(text.length(), limit));
    for (int at = 0, read = 0; at < text.length() && read < limit; read++) {
      int code = text.codePointAt(at);
      at += Character.charCount(code);
      String spelled = code < ascii.length ? ascii[code] : fold(code);
      if (spelled.length() == 1) {
        folded.append(spelled.charAt(0));
      } else {
        folded.append(spelled);
      }
    }
    return folded.toString();
  }

  private String fold(int code) {
    if (letters.get(code)) {
      return Character.toString(code);
    }
    return symbols.get(code) ? " " + Character.toString(code) + " " : folds.getOrDefault(code, " ");
  }

  private static BitSet ranges(Json ranges) {
    BitSet codes = new BitSet();
    for (Json range : ranges.items()) {
      int first = range.items().get(0).integer(0, Character.MAX_CODE_POINT);
      codes.set(first, range.items().get(1).integer(first, Character.MAX_CODE_POINT) + 1);
    }
    return codes;
  }
}
