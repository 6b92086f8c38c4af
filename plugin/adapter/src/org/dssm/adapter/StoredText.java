package org.dssm.adapter;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.lucene.index.FieldInfo;
import org.apache.lucene.index.IndexableField;
import org.apache.lucene.index.StoredFieldVisitor;
import org.dssm.core.model.FieldText;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.core.common.bytes.BytesArray;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.core.xcontent.DeprecationHandler;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.core.xcontent.XContentParser;

/**
 * Reads the text of a model's fields from one document: from its source or, where that has none,
 * from a stored field of the same name. Layout.texts_in in schema.py reads the same from a hit.
 */
final class StoredText extends StoredFieldVisitor {
  private static final String SOURCE = "_source";

  private final List<String> fields;
  private final Map<String, Set<String>> stored = new HashMap<>();
  private BytesReference source;

  /** Only a document that can be a hit stores its id. A nested one has no text of its own. */
  private boolean isRoot;

  StoredText(List<String> fields) {
    this.fields = fields;
  }

  /** For a document that is about to be indexed. */
  static List<String> of(BytesReference source, List<IndexableField> values, List<String> fields)
      throws IOException {
    StoredText text = new StoredText(fields);
    text.source = source;
    text.isRoot = true;
    for (IndexableField value : values) {
      if (value.fieldType().stored() && fields.contains(value.name())) {
        var bytes = value.binaryValue();
        text.add(value.name(), bytes == null ? value.stringValue() : bytes.utf8ToString());
      }
    }
    return text.texts();
  }

  @Override
  public Status needsField(FieldInfo field) {
    isRoot |= field.name.equals("_id");
    return field.name.equals(SOURCE) || fields.contains(field.name) ? Status.YES : Status.NO;
  }

  /** A keyword is stored as bytes. */
  @Override
  public void binaryField(FieldInfo field, byte[] value) {
    if (field.name.equals(SOURCE)) {
      source = new BytesArray(value);
    } else {
      add(field.name, new String(value, StandardCharsets.UTF_8));
    }
  }

  @Override
  public void stringField(FieldInfo field, String value) {
    add(field.name, value);
  }

  List<String> texts() throws IOException {
    List<String> texts = FieldText.of(source == null ? Map.of() : wantedOfSource(), fields);
    for (int i = 0; isRoot && i < texts.size(); i++) {
      if (texts.get(i).isEmpty()) {
        texts.set(i, String.join(" ", stored.getOrDefault(fields.get(i), Set.of())));
      }
    }
    return texts;
  }

  private void add(String field, String value) {
    if (value != null && !value.isEmpty()) {
      stored.computeIfAbsent(field, name -> new LinkedHashSet<>()).add(value);
    }
  }

  /** It skips over all that leads to none of the fields. */
  @SuppressWarnings("deprecation") // A stored source does not say which format it has.
  private Map<String, Object> wantedOfSource() throws IOException {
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
    return wanted;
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
