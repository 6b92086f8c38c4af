package org.dssm.adapter;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.TreeMap;
import org.elasticsearch.action.ActionListener;
import org.elasticsearch.action.search.SearchResponse;
import org.elasticsearch.common.bytes.BytesReference;
import org.elasticsearch.common.io.stream.BytesStreamOutput;
import org.elasticsearch.search.SearchHits;
import org.elasticsearch.xcontent.ToXContent;
import org.elasticsearch.xcontent.XContentBuilder;

/**
 * Keeps and changes search responses. Their hits lie in pooled buffers, which the engine uses again
 * once the last reference is gone. OpenSearch's class says what each method is for.
 */
final class Responses {
  private Responses() {}

  static void retain(SearchResponse response) {
    response.mustIncRef();
  }

  static void release(SearchResponse response) {
    response.decRef();
  }

  /** The copy is on the heap, so nothing need release it. */
  static SearchHits detached(SearchHits hits) {
    try (BytesStreamOutput out = new BytesStreamOutput()) {
      hits.writeTo(out);
      return Dialect.readHits(out.bytes().streamInput());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static void send(SearchResponse response, ActionListener<SearchResponse> caller) {
    ActionListener.respondAndRelease(caller, response);
  }

  static SearchResponse with(SearchResponse response, SearchHits hits, Map<String, Object> facts) {
    Map<String, Object> all = new TreeMap<>(facts);
    if (response instanceof WithExt earlier) {
      all.putAll(earlier.facts);
    }
    return new WithExt(response, hits, all);
  }

  /** Elasticsearch's responses have no {@code ext} of their own. */
  private static final class WithExt extends SearchResponse {
    private final SearchResponse original;
    private final Map<String, Object> facts;

    WithExt(SearchResponse response, SearchHits hits, Map<String, Object> facts) {
      super(
          hits,
          response.getAggregations(),
          response.getSuggest(),
          response.isTimedOut(),
          response.isTerminatedEarly(),
          Dialect.profileOf(response),
          response.getNumReducePhases(),
          response.getScrollId(),
          response.getTotalShards(),
          response.getSuccessfulShards(),
          response.getSkippedShards(),
          response.getTookInMillis(),
          response.getShardFailures(),
          response.getClusters());
      original = response instanceof WithExt earlier ? earlier.original : response;
      this.facts = facts;
    }

    @Override
    public BytesReference pointInTimeId() {
      return original.pointInTimeId();
    }

    /** The original's header lies in no pooled buffer. */
    @Override
    public XContentBuilder headerToXContent(XContentBuilder builder, ToXContent.Params params)
        throws IOException {
      return original.headerToXContent(builder, params).field("ext", Map.of(RerankExt.NAME, facts));
    }
  }
}
