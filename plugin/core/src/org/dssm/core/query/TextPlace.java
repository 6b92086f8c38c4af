package org.dssm.core.query;

import java.util.List;
import java.util.Set;
import org.dssm.core.Json;

/**
 * What the team's query.json and index show of where the query text goes. query/place.py works it
 * out, and describes each part.
 */
public final class TextPlace {
  public static final TextPlace UNKNOWN =
      new TextPlace(new Sought("", Set.of(), 1, true), "", "", List.of(), List.of());

  /** How the query text is sought, over all of its clauses. */
  final Sought sought;

  final String before;
  final String after;
  final List<Sought> constants;
  final List<String> facets;

  private TextPlace(
      Sought sought, String before, String after, List<Sought> constants, List<String> facets) {
    this.sought = sought;
    this.before = before;
    this.after = after;
    this.constants = constants;
    this.facets = facets;
  }

  public static TextPlace parse(Json written) {
    List<Json> constants = written.get("constants").items();
    return new TextPlace(
        soughtAs(written, ""),
        written.get("before").string(),
        written.get("after").string(),
        constants.stream().map(one -> soughtAs(one, one.get("text").string())).toList(),
        written.get("facets").strings());
  }

  private static Sought soughtAs(Json written, String text) {
    Set<String> fields = Set.copyOf(written.get("fields").strings());
    return new Sought(text, fields, written.get("boost").finite(), written.get("required").bool());
  }
}
