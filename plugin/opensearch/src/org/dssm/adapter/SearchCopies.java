package org.dssm.adapter;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.dssm.core.Json;
import org.dssm.core.query.Request;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.ingest.IngestDocument;
import org.opensearch.script.Script;
import org.opensearch.search.SearchExtBuilder;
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
   * It has its own rescorers. It also has its own inline pipeline and {@code ext.rerank}, which the
   * engine empties as it reads them.
   */
  static SearchSourceBuilder of(SearchSourceBuilder source) {
    SearchSourceBuilder copy = source.shallowCopy().clearRescorers();
    if (source.searchPipelineSource() != null) {
      copy.searchPipelineSource(IngestDocument.deepCopyMap(source.searchPipelineSource()));
    }
    if (source.rescores() != null) {
      source.rescores().forEach(copy::addRescorer);
    }
    return copy.ext(source.ext().stream().map(SearchCopies::of).toList());
  }

  private static SearchExtBuilder of(SearchExtBuilder ext) {
    if (!ext.getWriteableName().equals("rerank")) {
      return ext;
    }
    Map<?, ?> options = new HashMap<>((Map<?, ?>) OtherPlugins.get(ext, "getParams"));
    return OtherPlugins.call(
        ext, () -> ext.getClass().getConstructor(Map.class).newInstance(options));
  }

  /** The query that runs these in the places of the lists that were asked for. */
  static QueryBuilder withLists(QueryBuilder asked, List<QueryBuilder> lists) {
    if (!asked.getName().equals(Request.HYBRID)) {
      return new ChangedQuery(lists.get(0), asked);
    }
    return OtherPlugins.call(asked, () -> hybridWith(asked, lists));
  }

  private static QueryBuilder hybridWith(QueryBuilder hybrid, List<QueryBuilder> lists)
      throws ReflectiveOperationException {
    Class<? extends QueryBuilder> type = hybrid.getClass();
    QueryBuilder copy = type.getConstructor().newInstance();
    Object depth = OtherPlugins.get(hybrid, "paginationDepth");
    type.getMethod("paginationDepth", Integer.class).invoke(copy, depth);
    List<QueryBuilder> asked = Dialect.queriesInside(hybrid);
    for (int i = 0; i < lists.size(); i++) {
      QueryBuilder list = lists.get(i);
      QueryBuilder shown = list == asked.get(i) ? list : new ChangedQuery(list, asked.get(i));
      type.getMethod("add", QueryBuilder.class).invoke(copy, shown);
    }
    return copy.queryName(hybrid.queryName());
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
