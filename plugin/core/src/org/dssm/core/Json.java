package org.dssm.core;

import java.util.List;
import java.util.Map;

/** A value in parsed JSON. Asking for the wrong kind of value throws, naming the place. */
public record Json(String path, Object value) {
  public Json get(String key) {
    return new Json(path + "." + key, as(Map.class, "an object").get(key));
  }

  public boolean isNull() {
    return value == null;
  }

  public List<String> keys() {
    Map<?, ?> map = as(Map.class, "an object");
    return map.keySet().stream().map(String::valueOf).toList();
  }

  public List<Json> items() {
    List<?> list = as(List.class, "a list");
    return list.stream().map(item -> new Json(path + "[]", item)).toList();
  }

  public List<String> strings() {
    return items().stream().map(Json::string).toList();
  }

  public String string() {
    return as(String.class, "a string");
  }

  public String stringOrNull() {
    return isNull() ? null : string();
  }

  public boolean bool() {
    return as(Boolean.class, "true or false");
  }

  public float number(float min, float max) {
    float number = as(Number.class, "a number").floatValue();
    require(number >= min && number <= max, "from " + min + " to " + max);
    return number;
  }

  public double finite() {
    double number = as(Number.class, "a number").doubleValue();
    require(Double.isFinite(number), "finite");
    return number;
  }

  public int integer(int min, int max) {
    int integer = as(Integer.class, "a whole number from " + min + " to " + max);
    require(integer >= min && integer <= max, "from " + min + " to " + max);
    return integer;
  }

  public void require(boolean holds, String expected) {
    if (!holds) {
      throw new IllegalArgumentException(
          "[" + path + "] must be " + expected + ", not [" + value + "]");
    }
  }

  private <T> T as(Class<T> type, String expected) {
    require(type.isInstance(value), expected);
    return type.cast(value);
  }
}
