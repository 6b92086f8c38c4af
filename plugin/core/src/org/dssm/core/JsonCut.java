package org.dssm.core;

import java.util.Arrays;

/** Removes one top-level member from JSON without parsing the rest, which stays byte for byte. */
public final class JsonCut {
  private JsonCut() {}

  /**
   * The object in {@code json[start, end)} less its member {@code quotedKey}, or null if it has
   * none.
   */
  public static byte[] without(byte[] json, int start, int end, byte[] quotedKey) {
    int depth = 0;
    int boundary = start; // The brace or comma before the current member.
    boolean atKey = false;
    boolean found = false;
    for (int at = start; at < end; at++) {
      byte next = json[at];
      if (next == '"') {
        int opening = at;
        while (++at < end && json[at] != '"') {
          if (json[at] == '\\') {
            at++;
          }
        }
        found |=
            atKey
                && at < end
                && Arrays.equals(json, opening, at + 1, quotedKey, 0, quotedKey.length);
        atKey = false;
      } else if (depth == 1 && found && (next == ',' || next == '}')) {
        // One of the commas beside the member goes with it.
        return next == ','
            ? cut(json, start, end, boundary + 1, at + 1)
            : cut(json, start, end, json[boundary] == ',' ? boundary : boundary + 1, at);
      } else if (next == '}' || next == ']') {
        depth--;
      } else if (next == '{' || next == '[' ? ++depth == 1 : next == ',' && depth == 1) {
        boundary = at;
        atKey = true;
      }
    }
    return null;
  }

  private static byte[] cut(byte[] json, int start, int end, int from, int to) {
    byte[] rest = new byte[end - start - (to - from)];
    System.arraycopy(json, start, rest, 0, from - start);
    System.arraycopy(json, to, rest, from - start, end - to);
    return rest;
  }
}
