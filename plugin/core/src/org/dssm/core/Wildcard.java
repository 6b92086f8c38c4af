package org.dssm.core;

/** The engine's patterns of index and field names, in which a star stands for any text. */
public final class Wildcard {
  private Wildcard() {}

  public static boolean matches(String pattern, String name) {
    String[] pieces = pattern.split("\\*", -1);
    if (pieces.length == 1) {
      return pattern.equals(name);
    }
    if (!name.startsWith(pieces[0])) {
      return false;
    }
    int matchedUpTo = pieces[0].length();
    for (int i = 1; i < pieces.length - 1; i++) {
      int found = name.indexOf(pieces[i], matchedUpTo);
      if (found < 0) {
        return false;
      }
      matchedUpTo = found + pieces[i].length();
    }
    return name.substring(matchedUpTo).endsWith(pieces[pieces.length - 1]);
  }
}
