package org.dssm.core.model;

import java.math.BigDecimal;
import java.math.MathContext;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;

/** Reads a field's text out of a document's source. The twin of field_text.py. */
public final class FieldText {
  private static final MathContext DIGITS = new MathContext(15, RoundingMode.HALF_EVEN);

  private FieldText() {}

  /** A document has a vector exactly when it has text. */
  public static boolean hasText(List<String> texts) {
    return texts.stream().anyMatch(text -> !text.isEmpty());
  }

  public static List<String> of(Map<?, ?> source, List<String> fields) {
    List<String> texts = new ArrayList<>(fields.size());
    boolean flat = true;
    for (Object key : source.keySet()) {
      flat &= key instanceof String name && name.indexOf('.') < 0;
    }
    for (String field : fields) {
      StringJoiner text = new StringJoiner(" ");
      if (flat && field.indexOf('.') < 0) {
        collect(source.get(field), "", text);
      } else {
        collect(source, field, text);
      }
      texts.add(text.toString());
    }
    return texts;
  }

  /** Whether a top-level {@code key} of a source can hold text of one of the fields. */
  public static boolean leadsToAny(String key, List<String> fields) {
    for (String field : fields) {
      if (onPath(key, field)) {
        return true;
      }
    }
    return false;
  }

  private static void collect(Object value, String path, StringJoiner text) {
    if (value instanceof Collection<?> items) {
      items.forEach(item -> collect(item, path, text));
    } else if (value instanceof Map<?, ?> object) {
      Map<String, Object> below = new TreeMap<>();
      object.forEach(
          (key, child) -> {
            if (path.isEmpty() || onPath(String.valueOf(key), path)) {
              below.put(String.valueOf(key), child);
            }
          });
      below.forEach(
          (key, child) ->
              collect(child, path.substring(Math.min(path.length(), key.length() + 1)), text));
    } else if (path.isEmpty() && value != null) {
      String spelled = spelled(value);
      if (!spelled.isEmpty()) {
        text.add(spelled);
      }
    }
  }

  private static boolean onPath(String key, String path) {
    return key.equals(path) || isBelow(path, key) || isBelow(key, path);
  }

  private static boolean isBelow(String path, String parent) {
    return path.startsWith(parent) && path.startsWith(".", parent.length());
  }

  private static String spelled(Object value) {
    if (value instanceof Double || value instanceof Float) {
      // Through its text, so that a float from an earlier processor reads as it will from the
      // stored JSON.
      double number = Double.parseDouble(value.toString());
      return Double.isFinite(number)
          ? new BigDecimal(number, DIGITS).stripTrailingZeros().toPlainString()
          : "";
    }
    return value.toString();
  }
}
