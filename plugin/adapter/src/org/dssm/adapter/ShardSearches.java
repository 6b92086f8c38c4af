package org.dssm.adapter;

import org.apache.lucene.search.BooleanClause;
import org.apache.lucene.search.BooleanQuery;
import org.dssm.lucene.RerankedQuery;
import org.dssm.lucene.SearchScope;
import org.opensearch.index.query.ParsedQuery;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.shard.SearchOperationListener;
import org.opensearch.search.internal.SearchContext;
import org.opensearch.search.rescore.RescoreContext;

/**
 * Shows the plugin's stage the search that it is part of. The stage reads that only as it runs,
 * since a security plugin may change the query after this listener has been called.
 */
final class ShardSearches implements SearchOperationListener {
  @Override
  public void onPreQueryPhase(SearchContext search) {
    showToStage(search);
  }

  @Override
  public void onPreFetchPhase(SearchContext search) {
    showToStage(search);
    if (mayHaveUsersFilter(search) && search.parsedQuery().namedFilters().isEmpty()) {
      restoreNameOfAdditions(search);
    }
  }

  /**
   * OpenSearch's document-level security puts the query into a {@code bool} of this shape. That
   * adds 1 to each score, and drops the named queries.
   */
  static boolean mayHaveUsersFilter(SearchContext search) {
    return search != null
        && search.parsedQuery() != null
        && search.parsedQuery().query() instanceof BooleanQuery bool
        && bool.getMinimumNumberShouldMatch() == 1
        && bool.clauses().stream().filter(BooleanClause::isRequired).count() == 1;
  }

  private static void showToStage(SearchContext search) {
    for (RescoreContext rescoring : search.rescore()) {
      if (rescoring.rescorer() instanceof WindowRescorer.OnShard ours) {
        ours.beginPhase(search);
      }
    }
    if (search.parsedQuery() != null) {
      RerankedQuery.showScope(search.parsedQuery().query(), () -> scopeOf(search));
    }
  }

  private static SearchScope scopeOf(SearchContext search) {
    ParsedQuery postFilter = search.parsedPostFilter();
    return new SearchScope(
        search.query(),
        postFilter == null ? null : postFilter.query(),
        search.trackTotalHitsUpTo());
  }

  private static void restoreNameOfAdditions(SearchContext search) {
    QueryBuilder asked =
        search.request().source() == null ? null : search.request().source().query();
    if (asked != null && asked.toString().contains(AddedQuery.NAME)) {
      ParsedQuery again = search.getQueryShardContext().toQuery(asked);
      search.parsedQuery(new ParsedQuery(search.query(), again));
    }
  }
}
