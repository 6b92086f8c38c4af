package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.util.BytesRef;
import org.dssm.core.deployment.VectorMapping;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.common.bytes.BytesArray;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.mapper.FieldMapper;
import org.opensearch.index.mapper.Mapper;
import org.opensearch.index.mapper.ObjectMapper;
import org.opensearch.search.SearchHit;
import org.opensearch.search.fetch.FetchContext;
import org.opensearch.search.fetch.FetchSubPhase;
import org.opensearch.search.fetch.FetchSubPhaseProcessor;

/**
 * Leaves vectors out of search hits, unless the request names them. A {@code _source} exclude would
 * parse and rewrite every hit, which costs more than the reranking does.
 */
final class HideVectors implements FetchSubPhase {
  @Override
  public FetchSubPhaseProcessor getProcessor(FetchContext context) {
    List<String> fields = vectorFields(Dialect.objectMapper(context, VectorMapping.PARENT));
    if (fields.isEmpty()) {
      return null;
    }
    if (isAskedFor(context)) {
      return new ShowVectors(fields);
    }
    return new Bases.OfHitProcessor() {
      @Override
      public void setNextReader(LeafReaderContext segment) {}

      @Override
      public void process(HitContext hitContext) throws IOException {
        SearchHit hit = hitContext.hit();
        if (!hit.getFields().isEmpty()) {
          fields.stream().filter(hit.getFields()::containsKey).forEach(hit::removeDocumentField);
        }
        if (hit.hasSource() && hit.getNestedIdentity() == null) {
          hit.sourceRef(withoutVectors(hit.getSourceRef()));
        }
      }
    };
  }

  /** Empty for an index whose field of that name is its own. */
  private static List<String> vectorFields(ObjectMapper parent) {
    List<String> fields = new ArrayList<>();
    if (parent != null) {
      for (Mapper child : parent) {
        if (!(child instanceof FieldMapper field)
            || !VectorMapping.isVectorField(field.fieldType().name())) {
          return List.of();
        }
        fields.add(field.fieldType().name());
      }
    }
    return fields;
  }

  private static boolean isAskedFor(FetchContext context) {
    List<String> named = new ArrayList<>();
    if (context.fetchSourceContext() != null) {
      named.addAll(Arrays.asList(context.fetchSourceContext().includes()));
    }
    if (context.fetchFieldsContext() != null) {
      context.fetchFieldsContext().fields().forEach(field -> named.add(field.field));
    }
    if (context.docValuesContext() != null) {
      context.docValuesContext().fields().forEach(field -> named.add(field.field));
    }
    return named.stream().anyMatch(VectorMapping::asksForVectors);
  }

  private static BytesReference withoutVectors(BytesReference source) throws IOException {
    var format = Dialect.formatOf(source);
    if (format.xContent() == JsonXContent.jsonXContent) {
      BytesRef json = source.toBytesRef();
      byte[] rest =
          VectorMapping.withoutVectors(json.bytes, json.offset, json.offset + json.length);
      return rest == null ? source : new BytesArray(rest);
    }
    Map<String, Object> parsed = XContentHelper.convertToMap(source, true, format).v2();
    return parsed.remove(VectorMapping.PARENT) == null
        ? source
        : BytesReference.bytes(XContentBuilder.builder(format.xContent()).map(parsed));
  }
}
