package org.dssm.core.deployment;

import java.text.Normalizer;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import org.dssm.core.Json;

/**
 * The documents that an operator has put first or last, for each query. The twin of {@code
 * Override} in deployment/parts.py. It is compared by identity, since every search hashes its
 * options.
 */
public final class Overrides {
  /** One query's. The first documents are in the order that they are shown in. */
  public record Fixed(List<String> first, List<String> last) {
    public static final Fixed NONE = new Fixed(List.of(), List.of());
  }

  /** What a first document scores, at least. There is room left for a team's rescorer. */
  public static final float FIRST_SCORE = 1e31f;

  private static final Pattern SPACE = Pattern.compile("(?U)[\\s\\x1c-\\x1f]+");

  private final Map<String, Fixed> byQuery = new HashMap<>();

  Overrides(Json written) {
    for (Json one : written.items()) {
      byQuery.put(
          one.get("query").string(),
          new Fixed(one.get("first").strings(), one.get("last").strings()));
    }
  }

  Fixed of(String text) {
    if (byQuery.isEmpty()) {
      return Fixed.NONE;
    }
    String folded = Normalizer.normalize(text, Normalizer.Form.NFC).toLowerCase(Locale.ROOT);
    return byQuery.getOrDefault(SPACE.matcher(folded).replaceAll(" ").trim(), Fixed.NONE);
  }

  boolean isEmpty() {
    return byQuery.isEmpty();
  }
}
