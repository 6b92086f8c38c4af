package org.dssm.adapter;

import java.io.IOException;
import java.io.UncheckedIOException;
import org.dssm.core.Json;
import org.dssm.core.deployment.Filter;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.index.query.QueryBuilder;

/** A pin or bury filter, parsed. */
record EngineFilter(QueryBuilder query) implements Filter {
  static Filter parse(Json written, NamedXContentRegistry registry) {
    try (var json = JsonXContent.contentBuilder().value(written.value())) {
      byte[] bytes = BytesReference.toBytes(BytesReference.bytes(json));
      return new EngineFilter(EngineClause.parse(bytes, registry));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Null for null. */
  static Filter of(QueryBuilder query) {
    return query == null ? null : new EngineFilter(query);
  }

  /** Null for null. */
  static QueryBuilder queryOf(Filter filter) {
    return filter == null ? null : ((EngineFilter) filter).query;
  }
}
