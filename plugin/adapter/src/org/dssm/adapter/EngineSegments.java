package org.dssm.adapter;

import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.util.Bits;
import org.dssm.core.model.FieldText;
import org.dssm.lucene.SegmentAccess;
import org.opensearch.common.lucene.Lucene;
import org.opensearch.common.lucene.index.SequentialStoredFieldsLeafReader;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.core.xcontent.DeprecationHandler;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.fieldvisitor.FieldsVisitor;

/** Reads segments, and the sources in them, as the engine writes and wraps them. */
enum EngineSegments implements SegmentAccess {
  ACCESS;

  @Override
  public SegmentReader unwrap(LeafReader visible) {
    return Lucene.segmentReader(visible);
  }

  @Override
  public Bits asBits(ScorerSupplier matches, int documents) throws IOException {
    return Lucene.asSequentialAccessBits(documents, matches);
  }

  @Override
  public StoredFields inOrder(LeafReader segment) throws IOException {
    return segment instanceof SequentialStoredFieldsLeafReader sequential
        ? sequential.getSequentialStoredFieldsReader()
        : segment.storedFields();
  }

  @Override
  public List<String> text(StoredFields sources, int doc, List<String> fields) throws IOException {
    FieldsVisitor visitor = new FieldsVisitor(true);
    sources.document(doc, visitor);
    BytesReference source = visitor.source();
    return source == null ? FieldText.of(Map.of(), fields) : textsIn(source, fields);
  }

  @Override
  public String id(StoredFields stored, int doc) throws IOException {
    FieldsVisitor visitor = new FieldsVisitor(false);
    stored.document(doc, visitor);
    return visitor.id();
  }

  /** Reads the text of these fields, and skips over all else. */
  @SuppressWarnings("deprecation") // A stored source does not say which format it has.
  static List<String> textsIn(BytesReference source, List<String> fields) throws IOException {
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
