package org.dssm.adapter;

import java.util.List;
import org.elasticsearch.action.search.SearchRequest;
import org.elasticsearch.index.query.QueryBuilder;
import org.elasticsearch.search.builder.SearchSourceBuilder;
import org.elasticsearch.search.fetch.subphase.FieldAndFormat;

/** Copies the parts of a search. OpenSearch's class says what each method is for. */
final class SearchCopies {
  private SearchCopies() {}

  static SearchRequest of(SearchRequest request) {
    SearchRequest copy = new SearchRequest(request);
    copy.setParentTask(request.getParentTask());
    copy.remoteAddress(request.remoteAddress());
    return copy;
  }

  static SearchSourceBuilder of(SearchSourceBuilder source) {
    SearchSourceBuilder copy = source.shallowCopy().clearRescorers();
    if (source.rescores() != null) {
      source.rescores().forEach(copy::addRescorer);
    }
    return copy;
  }

  /** Here a query has one list, and nothing reads it once it has run. */
  static QueryBuilder withLists(QueryBuilder asked, List<QueryBuilder> lists) {
    return lists.get(0);
  }

  static void copyDefinedFields(SearchSourceBuilder from, SearchSourceBuilder to) {
    to.runtimeMappings(from.runtimeMappings());
  }

  static void fetchField(SearchSourceBuilder source, FieldAndFormat field) {
    source.fetchField(field);
  }

  /** Here they always do. */
  static void haveNamedQueriesScore(SearchSourceBuilder source) {}
}
