package org.dssm.adapter;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import org.dssm.core.query.Clause;
import org.dssm.core.query.Request;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.search.SearchService;
import org.opensearch.search.aggregations.AggregationBuilder;
import org.opensearch.search.aggregations.metrics.TopHitsAggregationBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.sort.FieldSortBuilder;
import org.opensearch.search.sort.ScoreSortBuilder;
import org.opensearch.search.sort.SortBuilder;
import org.opensearch.search.sort.SortOrder;

/** Reads the shape of a search request, straight from the objects that the engine has parsed. */
public class EngineRequest implements Request {
  final SearchRequest request;
  final SearchSourceBuilder source;
  final NamedXContentRegistry registry;

  EngineRequest(SearchRequest request, NamedXContentRegistry registry) {
    this.request = request;
    this.source = request.source();
    this.registry = registry;
  }

  @Override
  public Clause query() throws IOException {
    return source.query() == null ? null : EngineClause.of(source.query(), registry);
  }

  @Override
  public int from() {
    return Math.max(source.from(), 0);
  }

  @Override
  public int size() {
    return source.size() < 0 ? SearchService.DEFAULT_SIZE : source.size();
  }

  @Override
  public List<SortKey> sort() {
    return keysOf(source.sorts());
  }

  @Override
  public List<Aggregation> aggregations() {
    var aggregations = source.aggregations();
    return aggregations == null ? List.of() : outline(aggregations.getAggregatorFactories());
  }

  @Override
  public List<String> statsGroups() {
    return source.stats() == null ? List.of() : source.stats();
  }

  @Override
  public List<String> rescorers() {
    return source.rescores() == null
        ? List.of()
        : source.rescores().stream().map(rescorer -> rescorer.getWriteableName()).toList();
  }

  @Override
  public boolean scrolls() {
    return request.scroll() != null;
  }

  @Override
  public PointInTime pointInTime() {
    var point = source.pointInTimeBuilder();
    if (point == null) {
      return null;
    }
    long millis = point.getKeepAlive() == null ? 0 : point.getKeepAlive().millis();
    return new PointInTime(Dialect.idOf(point), Duration.ofMillis(millis));
  }

  @Override
  public boolean searchesAfter() {
    // The first page of a sorted point in time must have the same window as the next.
    return source.searchAfter() != null
        || (source.pointInTimeBuilder() != null && !sort().isEmpty());
  }

  @Override
  public boolean collapses() {
    return source.collapse() != null;
  }

  @Override
  public Float minScore() {
    return source.minScore();
  }

  @Override
  public boolean boostsIndexes() {
    return !source.indexBoosts().isEmpty();
  }

  @Override
  public boolean hasSubSearches() {
    return Dialect.hasSubSearches(source);
  }

  @Override
  public boolean isHybrid() throws IOException {
    return Dialect.hasKnn(source) || (source.query() != null && query().kind().equals(HYBRID));
  }

  @Override
  public boolean returnsIds() {
    return source.storedFields() == null || source.storedFields().fetchFields();
  }

  private static List<SortKey> keysOf(List<SortBuilder<?>> sort) {
    if (sort == null) {
      return List.of();
    }
    return sort.stream()
        .map(
            key ->
                new SortKey(
                    key instanceof ScoreSortBuilder,
                    isByStorage(key),
                    key.order() == SortOrder.DESC))
        .toList();
  }

  /** Only some versions have a class for {@code _shard_doc}. */
  private static boolean isByStorage(SortBuilder<?> key) {
    String name =
        key instanceof FieldSortBuilder field ? field.getFieldName() : key.getWriteableName();
    return name.equals("_doc") || name.equals("_shard_doc");
  }

  private static List<Aggregation> outline(Collection<AggregationBuilder> aggregations) {
    List<Aggregation> outline = new ArrayList<>(aggregations.size());
    for (AggregationBuilder aggregation : aggregations) {
      List<Aggregation> inner = outline(aggregation.getSubAggregations());
      if (aggregation instanceof TopHitsAggregationBuilder topHits) {
        outline.add(new Aggregation(true, keysOf(Dialect.sortOf(topHits)), inner));
      } else {
        outline.add(new Aggregation(false, List.of(), inner));
      }
    }
    return outline;
  }
}
