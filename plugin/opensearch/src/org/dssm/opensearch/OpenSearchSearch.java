package org.dssm.opensearch;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntSupplier;
import java.util.function.Supplier;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.Clause;
import org.dssm.core.query.Rules;
import org.dssm.core.search.Additions;
import org.dssm.core.search.Scoring;
import org.dssm.core.search.Search;
import org.dssm.core.search.Window;
import org.opensearch.action.search.SearchAction;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.index.query.BoolQueryBuilder;
import org.opensearch.index.query.DisMaxQueryBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.search.SearchHit;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.fetch.StoredFieldsContext;
import org.opensearch.search.pipeline.PipelinedRequest;

/** Changes, copies and runs a search request, as the core decides. */
public final class OpenSearchSearch extends OpenSearchRequest implements Search {
  private final NodeServices node;
  private final Actions actions;

  /** The most hits that each of its indexes gives to one search. */
  private final IntSupplier maxHits;

  public OpenSearchSearch(
      SearchRequest request,
      NamedXContentRegistry registry,
      NodeServices node,
      Actions actions,
      IntSupplier maxHits) {
    super(request, registry);
    this.node = node;
    this.actions = actions;
    this.maxHits = maxHits;
  }

  static boolean isCrossCluster(SearchRequest request) {
    if (Arrays.stream(request.indices()).anyMatch(IndexId::isRemote)) {
      return true;
    }
    if (request.remoteAddress() == null && !(request instanceof PipelinedRequest)) {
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
  public Clause withAdditions(Clause clause, Additions additions) {
    DisMaxQueryBuilder either = new DisMaxQueryBuilder().add(OpenSearchClause.queryOf(clause));
    return new OpenSearchClause(
        either.add(new AddedQuery(additions, source.query(), node)), registry);
  }

  @Override
  public void replaceQuery(Clause query) {
    source.query(OpenSearchClause.queryOf(query));
  }

  @Override
  public void addRescorer(List<Scoring> scorings, int window) {
    boolean explained = Boolean.TRUE.equals(source.explain());
    source.addRescorer(new WindowRescorer(scorings, explained, node).windowSize(window));
  }

  @Override
  public Clause reranking(
      Rules rules, List<Scoring> scorings, Supplier<CompletableFuture<Window>> window) {
    QueryBuilder text = OpenSearchClause.queryOf(rules.text().clause());
    List<QueryBuilder> conditions = OpenSearchClause.queriesOf(rules.conditions());
    return new OpenSearchClause(
        new WindowQuery(text, conditions, scorings, node, window), registry);
  }

  @Override
  public CompletableFuture<Float> scoreAt(Rules.TextPart text, int rank) {
    SearchSourceBuilder survey = surveyOf(new SurveyQuery(alone(text), List.of(), List.of(), node));
    if (source.minScore() != null) {
      survey.minScore(source.minScore());
    }
    return send(beside(survey.from(Math.min(rank, maxHits.getAsInt()) - 1).size(1)))
        .thenApply(hits -> hits.length == 0 ? null : hits[0].getScore());
  }

  @Override
  public CompletableFuture<List<Window.Surveyed>> survey(
      Rules rules, List<Scoring> scorings, int count) {
    List<QueryBuilder> conditions = OpenSearchClause.queriesOf(rules.conditions());
    QueryBuilder query = new SurveyQuery(alone(rules.text()), conditions, scorings, node);
    SearchSourceBuilder survey = surveyOf(query).includeNamedQueriesScores(true);
    return send(beside(survey.size(Math.min(count, maxHits.getAsInt()))))
        .thenApply(hits -> Arrays.stream(hits).map(SurveyQuery::read).toList());
  }

  @Override
  public Search firstHits(int count) {
    SearchRequest copy = beside(SearchCopies.forHits(source).size(count));
    return new OpenSearchSearch(copy, registry, node, actions, maxHits);
  }

  @Override
  public CompletableFuture<List<Hit>> run() {
    return send(request)
        .thenApply(hits -> Arrays.stream(hits).<Hit>map(OpenSearchHit::new).toList());
  }

  /** It matches as the whole query does, and has only the text's score. */
  private static QueryBuilder alone(Rules.TextPart text) {
    BoolQueryBuilder alone = new BoolQueryBuilder().must(OpenSearchClause.queryOf(text.clause()));
    alone.filter().addAll(OpenSearchClause.queriesOf(text.filters()));
    alone.mustNot().addAll(OpenSearchClause.queriesOf(text.exclusions()));
    return alone;
  }

  private SearchSourceBuilder surveyOf(QueryBuilder query) {
    return SearchCopies.inScope(source).query(query).storedField(StoredFieldsContext._NONE_);
  }

  /** The team's own request processors have already run, and UBI must log the search once. */
  private SearchRequest beside(SearchSourceBuilder other) {
    return new SearchRequest(request)
        .source(other)
        .pipeline(SearchPipeline.NONE)
        .requestCache(false)
        .allowPartialSearchResults(false);
  }

  private CompletableFuture<SearchHit[]> send(SearchRequest search) {
    CompletableFuture<SearchHit[]> hits = new CompletableFuture<>();
    actions.execute(
        SearchAction.INSTANCE,
        search,
        ActionListener.wrap(
            response -> hits.complete(response.getHits().getHits()), hits::completeExceptionally));
    return hits;
  }
}
