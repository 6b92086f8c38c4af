package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import org.opensearch.action.bulk.BulkItemRequest;
import org.opensearch.action.bulk.BulkItemResponse;
import org.opensearch.action.bulk.BulkShardResponse;
import org.opensearch.action.index.IndexRequest;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.support.ContextPreservingActionListener;
import org.opensearch.common.document.DocumentField;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.common.bytes.BytesArray;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.core.index.shard.ShardId;
import org.opensearch.core.xcontent.ToXContentObject;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.VersionType;
import org.opensearch.rest.RestRequest;
import org.opensearch.rest.action.RestToXContentListener;
import org.opensearch.search.SearchHit;
import org.opensearch.search.builder.SearchSourceBuilder;

/**
 * {@code POST _plugins/_dssm/rewrite/INDEX?preference=_shards:N&size=N}: indexes again, as they
 * are, the oldest documents of one shard that match the query in the body. {@link StoreVectors}
 * then gives them vectors. It reads and writes as the caller.
 *
 * <p>The writes go straight to the shard, so no pipeline runs. Each applies only if its document
 * hasn't changed, and keeps its version. The engine's own routes refuse those two together.
 */
final class RewriteHandler extends VersionedRestHandler {
  /** Sends writes to one shard. No client can reach the action that does that. */
  interface ShardWriter {
    void write(ShardId shard, BulkItemRequest[] items, ActionListener<BulkShardResponse> listener);
  }

  private final ShardWriter writer;

  RewriteHandler(ShardWriter writer) {
    this.writer = writer;
  }

  @Override
  public String getName() {
    return "dssm_rewrite";
  }

  @Override
  public List<Route> routes() {
    return List.of(new Route(RestRequest.Method.POST, "/_plugins/_dssm/rewrite/{index}"));
  }

  @Override
  protected RestChannelConsumer prepare(RestRequest request, Actions actions, ThreadContext threads)
      throws IOException {
    SearchSourceBuilder source = new SearchSourceBuilder();
    try (XContentParser parser = request.contentParser()) {
      source.query(Dialect.parseQuery(parser));
    }
    source.size(request.paramAsInt("size", 10)).sort("_seq_no").trackTotalHits(false);
    source.version(true).seqNoAndPrimaryTerm(true).fetchSource(Dialect.WHOLE_SOURCE);
    SearchRequest search =
        new SearchRequest(request.param("index"))
            .source(source)
            .preference(request.param("preference"))
            .allowPartialSearchResults(false);
    return channel -> {
      ActionListener<Rewritten> answer = new RestToXContentListener<>(channel);
      actions.execute(
          Dialect.SEARCH,
          Dialect.plain(search),
          ContextPreservingActionListener.wrapPreservingContext(
              ActionListener.wrap(
                  found -> rewrite(found.getHits().getHits(), answer), answer::onFailure),
              threads));
    };
  }

  private void rewrite(SearchHit[] hits, ActionListener<Rewritten> answer) {
    if (hits.length == 0) {
      answer.onResponse(new Rewritten(new BulkItemResponse[0], null));
      return;
    }
    ShardId shard = hits[0].getShard().getShardId();
    BulkItemRequest[] items = new BulkItemRequest[hits.length];
    for (int i = 0; i < hits.length; i++) {
      if (!hits[i].getShard().getShardId().equals(shard)) {
        throw new IllegalArgumentException("[preference] must name one shard of one index");
      }
      items[i] = new BulkItemRequest(i, unchanged(hits[i]));
    }
    long last = hits[hits.length - 1].getSeqNo();
    writer.write(
        shard,
        items,
        ActionListener.wrap(
            written -> answer.onResponse(new Rewritten(written.getResponses(), last)),
            answer::onFailure));
  }

  private static IndexRequest unchanged(SearchHit hit) {
    DocumentField routing = hit.field("_routing");
    // A hit's own bytes may be in a buffer that the engine uses again.
    BytesReference source = new BytesArray(hit.getSourceRef().toBytesRef(), true);
    return new IndexRequest(hit.getIndex())
        .id(hit.getId())
        .routing(routing == null ? null : routing.getValue())
        .source(source, Dialect.formatOf(source))
        .setIfSeqNo(hit.getSeqNo())
        .setIfPrimaryTerm(hit.getPrimaryTerm())
        .versionType(VersionType.EXTERNAL_GTE)
        .version(hit.getVersion());
  }

  /** The items of a bulk's answer, and the sequence number at which the next call should go on. */
  private record Rewritten(BulkItemResponse[] items, Long lastSeqNo) implements ToXContentObject {
    @Override
    public XContentBuilder toXContent(XContentBuilder builder, Params params) throws IOException {
      builder.startObject().field("last_seq_no", lastSeqNo).startArray("items");
      for (BulkItemResponse item : items) {
        item.toXContent(builder, params);
      }
      return builder.endArray().endObject();
    }
  }
}
