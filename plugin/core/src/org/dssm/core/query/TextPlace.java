package org.dssm.core.query;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.dssm.core.Json;

/**
 * What the team's query.json and index show of where the query text goes. query/place.py works it
 * out, and describes each part.
 */
public final class TextPlace {
  public static final TextPlace UNKNOWN =
      new TextPlace(new Sought("", Set.of(), 1, true), "", "", List.of(), List.of(), Map.of());

  /** How the query text is sought, over all of its clauses. */
  final Sought sought;

  final String before;
  final String after;
  final List<Sought> constants;
  final List<String> facets;
  private final Map<String, List<String>> searchedAs;

  private TextPlace(
      Sought sought,
      String before,
      String after,
      List<Sought> constants,
      List<String> facets,
      Map<String, List<String>> searchedAs) {
    this.sought = sought;
    this.before = before;
    this.after = after;
    this.constants = constants;
    this.facets = facets;
    this.searchedAs = searchedAs;
  }

  public static TextPlace parse(Json written) {
    List<Json> constants = written.get("constants").items();
    return new TextPlace(
        soughtAs(written, ""),
        written.get("before").string(),
        written.get("after").string(),
        constants.stream().map(one -> soughtAs(one, one.get("text").string())).toList(),
        written.get("facets").strings(),
        searchedAs(written.get("layout")));
  }

  /** The names by which a search finds the words of one of the model's fields. */
  List<String> namesOf(String field) {
    return searchedAs.getOrDefault(field, List.of(field));
  }

  /** An earlier release recorded no layout. */
  private static Map<String, List<String>> searchedAs(Json layout) {
    Map<String, List<String>> names = new HashMap<>();
    if (!layout.isNull()) {
      Json byField = layout.get("searched_as");
      byField.keys().forEach(field -> names.put(field, byField.get(field).strings()));
    }
    return names;
  }

  private static Sought soughtAs(Json written, String text) {
    Set<String> fields = Set.copyOf(written.get("fields").strings());
    return new Sought(text, fields, written.get("boost").finite(), written.get("required").bool());
  }
}
