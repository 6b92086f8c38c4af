package org.dssm.adapter;

import java.io.IOException;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.index.query.NestedQueryBuilder;
import org.opensearch.index.query.QueryBuilder;

/** Reads and copies the queries that run another on a hit's nested, child or parent documents. */
final class Joins {
  static final Set<String> KINDS = Set.of("nested", "has_child", "has_parent");

  private static final Set<String> OPTIONS =
      Set.of("path", "type", "parent_type", "ignore_unmapped");
  private static final Set<String> NAMES = Set.of("_name", "inner_hits");

  private Joins() {}

  /** The classes of parents and children are in a module, which a plugin can't compile against. */
  static QueryBuilder inside(QueryBuilder join) throws IOException {
    if (join instanceof NestedQueryBuilder nested) {
      return nested.query();
    }
    try {
      return (QueryBuilder) join.getClass().getMethod("query").invoke(join);
    } catch (ReflectiveOperationException e) {
      throw new IOException("[" + join.getName() + "] can't be read", e);
    }
  }

  /** A filter that joins documents as {@code join} does, and matches them by {@code inner}. */
  static QueryBuilder filter(QueryBuilder join, QueryBuilder inner, NamedXContentRegistry registry)
      throws IOException {
    Map<Object, Object> options = new HashMap<>((Map<?, ?>) EngineClause.optionsOf(join).value());
    options.keySet().retainAll(OPTIONS);
    options.put("query", Map.of(inner.getName(), unnamed(EngineClause.optionsOf(inner).value())));
    var written = JsonXContent.contentBuilder().map(Map.of(join.getName(), options));
    return EngineClause.parse(BytesReference.toBytes(BytesReference.bytes(written)), registry);
  }

  /** The engine refuses a search that has the same inner hits twice. */
  private static Object unnamed(Object written) {
    if (written instanceof Map<?, ?> object) {
      Map<Object, Object> copy = new LinkedHashMap<>(object);
      copy.keySet().removeAll(NAMES);
      copy.replaceAll((key, part) -> unnamed(part));
      return copy;
    }
    return written instanceof List<?> items ? items.stream().map(Joins::unnamed).toList() : written;
  }
}
