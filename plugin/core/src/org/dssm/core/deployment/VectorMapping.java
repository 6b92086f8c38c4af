package org.dssm.core.deployment;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.regex.Pattern;
import org.dssm.core.JsonCut;

/** Where an index keeps its stored vectors. The twin of vector_mapping.py. */
public final class VectorMapping {
  /** The object, in the mapping, that holds a field for each tower. */
  public static final String PARENT = "dssm";

  /** The key, in such a field's {@code meta}, of its deployment's mark. */
  public static final String MARK = "dssm";

  private static final Pattern VECTOR_FIELD = Pattern.compile("dssm\\.[0-9a-f]{12}(_knn)?");
  private static final byte[] QUOTED_PARENT = ('"' + PARENT + '"').getBytes(StandardCharsets.UTF_8);

  private VectorMapping() {}

  /** Whether a field holds vectors. An index may have a user-defined object of the same name. */
  public static boolean isVectorField(String name) {
    return VECTOR_FIELD.matcher(name).matches();
  }

  /** Whether a request that names this field is asking to see vectors. */
  public static boolean asksForVectors(String name) {
    return name.equals(PARENT) || name.startsWith(PARENT + ".");
  }

  /** The source in {@code json[start, end)} less its vectors, or null if it has none. */
  public static byte[] withoutVectors(byte[] json, int start, int end) {
    return JsonCut.without(json, start, end, QUOTED_PARENT);
  }

  /** Whether the mapping has a field for the vectors of the deployment with this mark. */
  static boolean isMarked(Map<?, ?> mapping, String mark) {
    Map<?, ?> parent = child(child(mapping, "properties"), PARENT);
    Map<?, ?> fields = child(parent, "properties");
    return fields.keySet().stream()
        .anyMatch(tower -> mark.equals(child(child(fields, tower), "meta").get(MARK)));
  }

  private static Map<?, ?> child(Map<?, ?> parent, Object key) {
    return parent.get(key) instanceof Map<?, ?> child ? child : Map.of();
  }
}
