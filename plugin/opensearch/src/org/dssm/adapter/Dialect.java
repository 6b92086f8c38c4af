package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.lucene.search.BooleanClause;
import org.dssm.core.query.Request;
import org.opensearch.action.ActionType;
import org.opensearch.action.search.SearchAction;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.cluster.metadata.Metadata;
import org.opensearch.cluster.node.DiscoveryNode;
import org.opensearch.common.document.DocumentField;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.MediaType;
import org.opensearch.core.xcontent.MediaTypeRegistry;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.engine.Engine;
import org.opensearch.index.fielddata.IndexFieldData;
import org.opensearch.index.mapper.MappedFieldType;
import org.opensearch.index.mapper.MapperService;
import org.opensearch.index.mapper.ObjectMapper;
import org.opensearch.index.mapper.ParsedDocument;
import org.opensearch.index.query.AbstractQueryBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryBuilderVisitor;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.index.shard.IndexShard;
import org.opensearch.ingest.PipelineConfiguration;
import org.opensearch.search.SearchHit;
import org.opensearch.search.aggregations.metrics.TopHitsAggregationBuilder;
import org.opensearch.search.builder.PointInTimeBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.fetch.FetchContext;
import org.opensearch.search.fetch.subphase.FetchSourceContext;
import org.opensearch.search.fetch.subphase.highlight.HighlightBuilder;
import org.opensearch.search.pipeline.PipelinedRequest;
import org.opensearch.search.sort.SortBuilder;
import org.opensearch.threadpool.ThreadPool;

/** OpenSearch's way of doing each small thing that Elasticsearch does in another. */
final class Dialect {
  static final ActionType<SearchResponse> SEARCH = SearchAction.INSTANCE;

  /** Asks for all that a write of the document would need. */
  static final FetchSourceContext WHOLE_SOURCE = FetchSourceContext.FETCH_SOURCE;

  /** Runs a task that is too small to hand over. */
  static final String SAME_THREAD = ThreadPool.Names.SAME;

  /** The security plugin opens no reader for a task that doesn't say which action it is. */
  private static final String ACTION_NAME = "_opendistro_security_action_name";

  private Dialect() {}

  /** Makes a search pass the plugin and any search pipeline by. */
  static SearchRequest plain(SearchRequest request) {
    return request.pipeline(SearchPipeline.NONE);
  }

  static boolean hasSubSearches(SearchSourceBuilder source) {
    return false;
  }

  /** Whether the search has a {@code knn} beside its query. */
  static boolean hasKnn(SearchSourceBuilder source) {
    return false;
  }

  /** The engine has filled them in from any point in time. */
  static String[] indexNames(SearchRequest request) {
    return request.indices();
  }

  static String idOf(PointInTimeBuilder point) {
    return point.getId();
  }

  static boolean mayBeFromAnotherCluster(SearchRequest request) {
    return request.remoteAddress() != null || request instanceof PipelinedRequest;
  }

  static QueryBuilder parseQuery(XContentParser parser) throws IOException {
    return AbstractQueryBuilder.parseInnerQueryBuilder(parser);
  }

  /** Those of a {@code hybrid} query, whose class belongs to another plugin. */
  static List<QueryBuilder> queriesInside(QueryBuilder query) {
    Children children = new Children(new ArrayList<>(), 0);
    if (query.getName().equals(Request.HYBRID)) {
      query.visit(children);
    }
    return children.found;
  }

  /** Null if it has none. */
  static List<SortBuilder<?>> sortOf(TopHitsAggregationBuilder topHits) {
    return topHits.sorts();
  }

  /** Null if it has none. */
  static HighlightBuilder highlighterOf(TopHitsAggregationBuilder topHits) {
    return topHits.highlighter();
  }

  static void addField(SearchHit hit, DocumentField field) {
    hit.setDocumentField(field.getName(), field);
  }

  /** Null unless the field has doc values. */
  static IndexFieldData<?> docValues(QueryShardContext context, String field) {
    MappedFieldType type = context.getMapperService().fieldType(field);
    return type != null && type.hasDocValues() ? context.getForField(type) : null;
  }

  static ObjectMapper objectMapper(MapperService mapping, String path) {
    return mapping.getObjectMapper(path);
  }

  static ObjectMapper objectMapper(FetchContext context, String path) {
    return objectMapper(context.mapperService(), path);
  }

  static BytesReference sourceOf(ParsedDocument document) {
    return document.source();
  }

  @SuppressWarnings("deprecation") // A stored source does not say which format it has.
  static MediaType formatOf(BytesReference source) {
    return MediaTypeRegistry.xContentType(source);
  }

  /** It sees every document and field. */
  static Engine.Searcher searcherOf(IndexShard shard) {
    ThreadContext threads = shard.getThreadPool().getThreadContext();
    if (threads.getTransient(ACTION_NAME) == null) {
      threads.putTransient(ACTION_NAME, "internal:dssm/warm");
    }
    return shard.acquireSearcher("dssm_warm");
  }

  static void schedule(ThreadPool threads, TimeValue delay, Runnable task) {
    threads.scheduleUnlessShuttingDown(delay, ThreadPool.Names.GENERIC, task);
  }

  static boolean holdsShards(DiscoveryNode node) {
    return node.isDataNode() || node.isSearchNode();
  }

  /** The part that has the indexes, templates and pipelines. */
  static Metadata project(Metadata metadata) {
    return metadata;
  }

  static Map<String, Object> definitionOf(PipelineConfiguration pipeline) {
    return pipeline.getConfigAsMap();
  }

  static Map<String, Object> readMap(StreamInput in) throws IOException {
    return in.readMap();
  }

  static void writeMap(StreamOutput out, Map<String, Object> map) throws IOException {
    out.writeMapWithConsistentOrder(map);
  }

  private record Children(List<QueryBuilder> found, int depth) implements QueryBuilderVisitor {
    @Override
    public void accept(QueryBuilder query) {
      if (depth == 1) {
        found.add(query);
      }
    }

    @Override
    public QueryBuilderVisitor getChildVisitor(BooleanClause.Occur occur) {
      return new Children(found, depth + 1);
    }
  }
}
