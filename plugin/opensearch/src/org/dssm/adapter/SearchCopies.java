package org.dssm.adapter;

import java.util.Map;
import java.util.Set;
import org.dssm.core.Json;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.ingest.IngestDocument;
import org.opensearch.script.Script;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.fetch.subphase.FieldAndFormat;

/** Copies the parts of a search, where the engine's own copies leave something out or share it. */
final class SearchCopies {
  private SearchCopies() {}

  /** It shares the original's source. */
  static SearchRequest of(SearchRequest request) {
    SearchRequest copy = new SearchRequest(request).pipeline(request.pipeline());
    copy.setParentTask(request.getParentTask());
    copy.remoteAddress(request.remoteAddress());
    return copy;
  }

  /**
   * It has its own rescorers, and its own inline pipeline, which the engine empties as it reads it.
   */
  static SearchSourceBuilder of(SearchSourceBuilder source) {
    SearchSourceBuilder copy = source.shallowCopy().clearRescorers();
    if (source.searchPipelineSource() != null) {
      copy.searchPipelineSource(IngestDocument.deepCopyMap(source.searchPipelineSource()));
    }
    if (source.rescores() != null) {
      source.rescores().forEach(copy::addRescorer);
    }
    return copy;
  }

  /** Those that the search defines for itself, on which its filters may rely. */
  static void copyDefinedFields(SearchSourceBuilder from, SearchSourceBuilder to) {
    Map<String, Object> derived = from.getDerivedFieldsObject();
    for (String name : derived == null ? Set.<String>of() : derived.keySet()) {
      Json field = new Json("derived", derived).get(name);
      to.derivedField(name, field.get("type").string(), Script.parse(field.get("script").value()));
    }
  }

  static void fetchField(SearchSourceBuilder source, FieldAndFormat field) {
    source.fetchField(field.field, field.format);
  }

  static void haveNamedQueriesScore(SearchSourceBuilder source) {
    source.includeNamedQueriesScores(true);
  }
}
