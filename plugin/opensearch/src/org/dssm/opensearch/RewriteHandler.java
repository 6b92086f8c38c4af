package org.dssm.opensearch;

import java.io.IOException;
import java.util.List;
import org.opensearch.action.bulk.BulkItemRequest;
import org.opensearch.action.bulk.BulkItemResponse;
import org.opensearch.action.bulk.BulkResponse;
import org.opensearch.action.bulk.BulkShardRequest;
import org.opensearch.action.bulk.BulkShardResponse;
import org.opensearch.action.bulk.TransportShardBulkAction;
import org.opensearch.action.index.IndexRequest;
import org.opensearch.action.search.SearchAction;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.support.ContextPreservingActionListener;
import org.opensearch.action.support.WriteRequest;
import org.opensearch.common.document.DocumentField;
import org.opensearch.common.inject.Inject;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.index.shard.ShardId;
import org.opensearch.core.xcontent.MediaTypeRegistry;
import org.opensearch.core.xcontent.ToXContentObject;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.VersionType;
import org.opensearch.index.query.AbstractQueryBuilder;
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
public final class RewriteHandler extends VersionedRestHandler {
  private TransportShardBulkAction shardWrites;

  RewriteHandler() {}

  /** The engine calls this. No client can reach that action. */
  @Inject
  public void writeThrough(TransportShardBulkAction action) {
    shardWrites = action;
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
      source.query(AbstractQueryBuilder.parseInnerQueryBuilder(parser));
    }
    source.size(request.paramAsInt("size", 10)).sort("_seq_no").trackTotalHits(false);
    source.version(true).seqNoAndPrimaryTerm(true);
    SearchRequest search =
        new SearchRequest(request.param("index"))
            .source(source)
            .preference(request.param("preference"))
            .pipeline(SearchPipeline.NONE)
            .allowPartialSearchResults(false);
    return channel -> {
      ActionListener<Rewritten> answer = new RestToXContentListener<>(channel);
      actions.execute(
          SearchAction.INSTANCE,
          search,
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
    shardWrites.execute(
        new BulkShardRequest(shard, WriteRequest.RefreshPolicy.NONE, items),
        ActionListener.<Rewritten, BulkShardResponse>map(
            answer, written -> new Rewritten(written.getResponses(), last)));
  }

  @SuppressWarnings("deprecation") // A stored source does not say which format it has.
  private static IndexRequest unchanged(SearchHit hit) {
    DocumentField routing = hit.field("_routing");
    return new IndexRequest(hit.getIndex())
        .id(hit.getId())
        .routing(routing == null ? null : routing.getValue())
        .source(hit.getSourceRef(), MediaTypeRegistry.xContentType(hit.getSourceRef()))
        .setIfSeqNo(hit.getSeqNo())
        .setIfPrimaryTerm(hit.getPrimaryTerm())
        .versionType(VersionType.EXTERNAL_GTE)
        .version(hit.getVersion());
  }

  /** The answer of a bulk, and the sequence number at which the next call should go on. */
  private record Rewritten(BulkItemResponse[] items, Long lastSeqNo) implements ToXContentObject {
    @Override
    public XContentBuilder toXContent(XContentBuilder builder, Params params) throws IOException {
      builder.startObject().field("last_seq_no", lastSeqNo).field("bulk");
      return new BulkResponse(items, 0).toXContent(builder, params).endObject();
    }
  }
}
