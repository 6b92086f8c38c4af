package org.dssm.plugin;

import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.StoredFields;
import org.dssm.model.FieldText;
import org.opensearch.common.lucene.index.SequentialStoredFieldsLeafReader;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.core.xcontent.DeprecationHandler;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.fieldvisitor.FieldsVisitor;

/** Reads the text of a model's fields from {@code _source}, and skips over all else. */
final class SourceText {
  private SourceText() {}

  /** Fast for neighbouring documents, and slow for scattered ones. */
  static StoredFields inOrder(LeafReader segment) throws IOException {
    return segment instanceof SequentialStoredFieldsLeafReader sequential
        ? sequential.getSequentialStoredFieldsReader()
        : segment.storedFields();
  }

  /** A nested document has no source, and so no text. */
  static List<String> of(StoredFields segment, int doc, List<String> fields) throws IOException {
    FieldsVisitor visitor = new FieldsVisitor(true);
    segment.document(doc, visitor);
    return visitor.source() == null ? FieldText.of(Map.of(), fields) : of(visitor.source(), fields);
  }

  @SuppressWarnings("deprecation") // A stored source does not say which format it has.
  static List<String> of(BytesReference source, List<String> fields) throws IOException {
    Map<String, Object> wanted = new HashMap<>();
    try (XContentParser parser =
        XContentHelper.createParser(
            NamedXContentRegistry.EMPTY, DeprecationHandler.IGNORE_DEPRECATIONS, source)) {
      parser.nextToken();
      while (parser.nextToken() == XContentParser.Token.FIELD_NAME) {
        String key = parser.currentName();
        parser.nextToken();
        if (FieldText.leadsToAny(key, fields)) {
          wanted.put(key, value(parser));
        } else {
          parser.skipChildren();
        }
      }
    }
    return FieldText.of(wanted, fields);
  }

  private static Object value(XContentParser parser) throws IOException {
    return switch (parser.currentToken()) {
      case START_OBJECT -> parser.map();
      case START_ARRAY -> parser.list();
      case VALUE_EMBEDDED_OBJECT -> null;
      default -> parser.objectText();
    };
  }
}
