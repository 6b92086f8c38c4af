package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.dssm.core.clicks.Keys;
import org.dssm.core.deployment.Filter;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.Overrides;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.Clause;
import org.dssm.core.query.Rules;
import org.dssm.core.search.Additions;
import org.dssm.core.search.Scoring;
import org.dssm.core.search.Search;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.index.query.BoolQueryBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryBuilders;
import org.opensearch.index.query.functionscore.FunctionScoreQueryBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;

/** Changes, copies and runs a search request, as the core decides. */
public final class EngineSearch extends EngineRequest implements Search {
  private final NodeServices node;
  private final Actions actions;

  public EngineSearch(
      SearchRequest request, NamedXContentRegistry registry, NodeServices node, Actions actions) {
    super(request, registry);
    this.node = node;
    this.actions = actions;
  }

  static boolean isCrossCluster(SearchRequest request) {
    if (Arrays.stream(Dialect.indexNames(request)).anyMatch(IndexId::isRemote)) {
      return true;
    }
    if (!Dialect.mayBeFromAnotherCluster(request)) {
      return false;
    }
    // The engine shows whose part this is only in a request's description.
    SearchRequest bare = new SearchRequest(request).source(new SearchSourceBuilder());
    return !bare.toString().contains("localClusterAlias=null");
  }

  @Override
  public boolean isCrossCluster() {
    return isCrossCluster(request);
  }

  @Override
  public boolean hasBody() {
    return source != null;
  }

  @Override
  public RerankOptions options() {
    return RerankExt.optionsOf(source);
  }

  @Override
  public String collapseField() {
    return collapses() ? source.collapse().getField() : null;
  }

  @Override
  public List<String> targets() {
    return List.of(Dialect.indexNames(request));
  }

  @Override
  public List<Clause> filters(Filter ofAlias) throws IOException {
    List<Clause> filters = new ArrayList<>();
    for (QueryBuilder filter :
        Arrays.asList(source.query(), source.postFilter(), EngineFilter.queryOf(ofAlias))) {
      if (filter != null) {
        filters.add(EngineClause.of(filter, registry));
      }
    }
    return filters;
  }

  @Override
  public QueryLog queryLog() {
    return Ubi.queryLog(source);
  }

  @Override
  public void bypassRequestCache() {
    request.requestCache(false);
  }

  @Override
  public void countAs(String group) {
    List<String> groups = new ArrayList<>(source.stats() == null ? List.of() : source.stats());
    groups.add(group);
    source.stats(groups);
  }

  @Override
  public boolean isRescue() {
    return RerankExt.isRescue(source);
  }

  @Override
  public Clause withAdditions(Clause clause, Additions additions) throws IOException {
    QueryBuilder text = EngineClause.queryOf(clause);
    QueryBuilder added = new AddedQuery(additions, node);
    return new EngineClause(new ExpandedQuery(text, added, notAdded(text)), registry);
  }

  /** What a hit matches unless it was added. Null if that is the text clause. */
  private QueryBuilder notAdded(QueryBuilder text) throws IOException {
    if (isHybrid()) { // Only a second run of its other lists could tell.
      return QueryBuilders.matchAllQuery();
    }
    Clause required = query();
    while (required != null && EngineClause.queryOf(required) != text) {
      required = onlyRequired(required);
    }
    return required == null ? source.query() : null;
  }

  /** The one scoring clause that each match of another needs, or null. */
  private static Clause onlyRequired(Clause clause) throws IOException {
    List<Clause> required = clause.hasFunctions() ? clause.otherScoring() : clause.must();
    boolean isEngines = clause.kind().equals("pinned") || clause.kind().equals("rule");
    return required.size() == 1 && !isEngines ? required.get(0) : null;
  }

  @Override
  public void replaceLists(List<Clause> lists) throws IOException {
    QueryBuilder asked = EngineClause.queryOf(query());
    List<QueryBuilder> changed = EngineClause.queriesOf(lists);
    if (changed.size() == 1 && changed.get(0) == source.query()) {
      return;
    }
    if (!asked.getName().equals(HYBRID)) { // No highlighter knows that either.
      Highlights.keepTo(asked, source);
    }
    source.query(SearchCopies.withLists(asked, changed));
  }

  @Override
  public Clause withPlacesFixed(
      Clause clause, List<String> indexes, String idField, Overrides.Fixed fixed) {
    QueryBuilder query = EngineClause.queryOf(clause);
    if (!fixed.last().isEmpty()) {
      QueryBuilder last = only(new Keys(idField, fixed.last()), indexes);
      query = QueryBuilders.boostingQuery(query, last).negativeBoost(0);
    }
    BoolQueryBuilder lifted = new BoolQueryBuilder().must(query);
    int steps = fixed.first().size();
    for (String key : fixed.first()) {
      float score = steps-- * Overrides.FIRST_SCORE;
      QueryBuilder first = only(new Keys(idField, List.of(key)), indexes);
      lifted.should(QueryBuilders.constantScoreQuery(first).boost(score));
    }
    return new EngineClause(lifted, registry);
  }

  private static QueryBuilder only(Keys keys, List<String> indexes) {
    return new BoolQueryBuilder()
        .filter(KeyQueries.matching(keys))
        .filter(QueryBuilders.termsQuery("_index", indexes));
  }

  @Override
  public void rerankAfterQuery(Rules rules, List<Scoring> scorings, int window) {
    Stage stage = Stage.of(rules, scorings, isExplained());
    source.addRescorer(new WindowRescorer(stage, isExplained(), node).windowSize(window));
  }

  private boolean isExplained() {
    return Boolean.TRUE.equals(source.explain());
  }

  @Override
  public Clause rerankedInQuery(Clause query, Rules rules, List<Scoring> scorings, int window) {
    Stage stage = Stage.of(rules, scorings, isExplained());
    QueryBuilder original = EngineClause.queryOf(query);
    if (minScore() != null) { // It goes on testing the original scores.
      original = new FunctionScoreQueryBuilder(original).setMinScore(minScore());
      source.minScore(0);
    }
    return new EngineClause(new WindowQuery(original, stage, window, node), registry);
  }

  @Override
  public Search firstHits(int count) {
    SearchRequest copy = beside(SideSearches.forHits(source).size(count));
    return new EngineSearch(copy, registry, node, actions);
  }

  @Override
  public CompletableFuture<List<Hit>> run() {
    CompletableFuture<List<Hit>> result = new CompletableFuture<>();
    // The hits must be read while their listener runs.
    ActionListener<SearchResponse> listener =
        ActionListener.wrap(
            response -> result.complete(EngineHit.allOf(response.getHits())),
            result::completeExceptionally);
    actions.execute(Dialect.SEARCH, request, listener);
    return result;
  }

  /** The team's own request processors have already run, and UBI must log the search once. */
  private SearchRequest beside(SearchSourceBuilder other) {
    SearchRequest copy = new SearchRequest(request).source(other).requestCache(false);
    return Dialect.plain(copy.allowPartialSearchResults(false));
  }
}
