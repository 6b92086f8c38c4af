package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executor;
import org.dssm.core.Json;
import org.elasticsearch.action.ActionType;
import org.elasticsearch.action.search.SearchContextId;
import org.elasticsearch.action.search.SearchRequest;
import org.elasticsearch.action.search.SearchResponse;
import org.elasticsearch.action.search.TransportSearchAction;
import org.elasticsearch.cluster.node.DiscoveryNode;
import org.elasticsearch.common.Strings;
import org.elasticsearch.common.bytes.BytesReference;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.common.io.stream.StreamOutput;
import org.elasticsearch.common.util.concurrent.EsExecutors;
import org.elasticsearch.common.xcontent.XContentHelper;
import org.elasticsearch.core.TimeValue;
import org.elasticsearch.index.engine.Engine;
import org.elasticsearch.index.fielddata.IndexFieldData;
import org.elasticsearch.index.mapper.MappedFieldType;
import org.elasticsearch.index.mapper.MapperService;
import org.elasticsearch.index.mapper.ObjectMapper;
import org.elasticsearch.index.query.AbstractQueryBuilder;
import org.elasticsearch.index.query.QueryBuilder;
import org.elasticsearch.index.query.SearchExecutionContext;
import org.elasticsearch.index.shard.IndexShard;
import org.elasticsearch.ingest.PipelineConfiguration;
import org.elasticsearch.search.aggregations.metrics.TopHitsAggregationBuilder;
import org.elasticsearch.search.builder.PointInTimeBuilder;
import org.elasticsearch.search.builder.SearchSourceBuilder;
import org.elasticsearch.search.fetch.FetchContext;
import org.elasticsearch.search.fetch.subphase.FetchSourceContext;
import org.elasticsearch.search.fetch.subphase.highlight.HighlightBuilder;
import org.elasticsearch.search.sort.FieldSortBuilder;
import org.elasticsearch.search.sort.ScoreSortBuilder;
import org.elasticsearch.search.sort.SortBuilder;
import org.elasticsearch.search.sort.SortOrder;
import org.elasticsearch.threadpool.ThreadPool;
import org.elasticsearch.xcontent.XContentParser;
import org.elasticsearch.xcontent.XContentType;
import org.elasticsearch.xcontent.json.JsonXContent;

/** Elasticsearch's way of doing each small thing. OpenSearch's class says what each is for. */
final class Dialect extends VersionedDialect {
  static final ActionType<SearchResponse> SEARCH = TransportSearchAction.TYPE;

  /** By default, a hit's source lacks its dense vectors. */
  static final FetchSourceContext WHOLE_SOURCE = FetchSourceContext.of(true, false, null, null);

  static final Executor SAME_THREAD = EsExecutors.DIRECT_EXECUTOR_SERVICE;

  /** A group of the search stats, which any node takes. cluster/engine.py names it too. */
  private static final String PLAIN = "dssm-plain";

  private Dialect() {}

  static SearchRequest plain(SearchRequest request) {
    request.source().stats(List.of(PLAIN));
    return request;
  }

  static boolean isPlain(SearchRequest request) {
    SearchSourceBuilder source = request.source();
    return source != null && source.stats() != null && source.stats().contains(PLAIN);
  }

  static boolean hasSubSearches(SearchSourceBuilder source) {
    return source.retriever() != null
        || source.rankBuilder() != null
        || source.subSearches().size() > 1;
  }

  static boolean hasKnn(SearchSourceBuilder source) {
    return !source.knnSearch().isEmpty();
  }

  static String[] indexNames(SearchRequest request) {
    PointInTimeBuilder pointInTime = request.pointInTimeBuilder();
    return pointInTime == null
        ? request.indices()
        : SearchContextId.decodeIndices(pointInTime.getEncodedId());
  }

  static String idOf(PointInTimeBuilder point) {
    return Base64.getEncoder().encodeToString(BytesReference.toBytes(point.getEncodedId()));
  }

  static boolean mayBeFromAnotherCluster(SearchRequest request) {
    return request.remoteAddress() != null;
  }

  static QueryBuilder parseQuery(XContentParser parser) throws IOException {
    return AbstractQueryBuilder.parseTopLevelQuery(parser);
  }

  static List<QueryBuilder> queriesInside(QueryBuilder query) {
    return List.of();
  }

  /** The engine doesn't show it. */
  static HighlightBuilder highlighterOf(TopHitsAggregationBuilder topHits) {
    return null;
  }

  /**
   * It shows its sort only as JSON, and no more is needed of a key than whether it is the score.
   */
  static List<SortBuilder<?>> sortOf(TopHitsAggregationBuilder topHits) {
    var written =
        XContentHelper.convertToMap(JsonXContent.jsonXContent, Strings.toString(topHits), false);
    Json sort = new Json("aggregation", written).get(topHits.getName()).get("top_hits").get("sort");
    List<SortBuilder<?>> keys = new ArrayList<>();
    for (Json key : sort.isNull() ? List.<Json>of() : sort.items()) {
      String field = key.keys().get(0);
      SortBuilder<?> parsed =
          field.equals("_score") ? new ScoreSortBuilder() : new FieldSortBuilder(field);
      keys.add(parsed.order(SortOrder.fromString(key.get(field).get("order").string())));
    }
    return keys;
  }

  static IndexFieldData<?> docValues(SearchExecutionContext context, String field) {
    MappedFieldType type = context.isFieldMapped(field) ? context.getFieldType(field) : null;
    return type != null && type.hasDocValues()
        ? context.getForField(type, MappedFieldType.FielddataOperation.SEARCH)
        : null;
  }

  static ObjectMapper objectMapper(MapperService mapping, String path) {
    return mapping.mappingLookup().objectMappers().get(path);
  }

  static ObjectMapper objectMapper(FetchContext context, String path) {
    return context.getSearchExecutionContext().getMappingLookup().objectMappers().get(path);
  }

  @SuppressWarnings("deprecation") // A stored source does not say which format it has.
  static XContentType formatOf(BytesReference source) {
    return XContentHelper.xContentType(source);
  }

  /** The shard's own searcher applies a user's role, and so fails where there is no user. */
  static Engine.Searcher searcherOf(IndexShard shard) {
    return withEngine(shard, engine -> engine.acquireSearcher("dssm"));
  }

  static void schedule(ThreadPool threads, TimeValue delay, Runnable task) {
    threads.scheduleUnlessShuttingDown(delay, threads.generic(), task);
  }

  static boolean holdsShards(DiscoveryNode node) {
    return node.canContainData();
  }

  static Map<String, Object> definitionOf(PipelineConfiguration pipeline) {
    return pipeline.getConfig();
  }

  static Map<String, Object> readMap(StreamInput in) throws IOException {
    return in.readGenericMap();
  }

  static void writeMap(StreamOutput out, Map<String, Object> map) throws IOException {
    out.writeGenericMap(map);
  }
}
