package org.dssm.adapter;

import java.io.IOException;
import java.util.Map;
import org.apache.lucene.index.Term;
import org.apache.lucene.search.ScoreDoc;
import org.apache.lucene.search.TermQuery;
import org.dssm.core.node.ModelIndex;
import org.elasticsearch.action.ActionListener;
import org.elasticsearch.action.ActionListenerResponseHandler;
import org.elasticsearch.action.ActionRequestValidationException;
import org.elasticsearch.action.ActionResponse;
import org.elasticsearch.action.ActionType;
import org.elasticsearch.action.UntypedActionRequest;
import org.elasticsearch.action.support.ActionFilters;
import org.elasticsearch.action.support.HandledTransportAction;
import org.elasticsearch.cluster.ClusterState;
import org.elasticsearch.cluster.node.DiscoveryNode;
import org.elasticsearch.cluster.routing.ShardRouting;
import org.elasticsearch.cluster.service.ClusterService;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.common.io.stream.StreamOutput;
import org.elasticsearch.common.util.concurrent.EsExecutors;
import org.elasticsearch.common.xcontent.XContentHelper;
import org.elasticsearch.index.engine.Engine;
import org.elasticsearch.index.fieldvisitor.FieldsVisitor;
import org.elasticsearch.index.mapper.IdFieldMapper;
import org.elasticsearch.index.mapper.Uid;
import org.elasticsearch.index.shard.IndexShard;
import org.elasticsearch.indices.IndicesService;
import org.elasticsearch.injection.guice.Inject;
import org.elasticsearch.tasks.Task;
import org.elasticsearch.transport.TransportService;

/**
 * Hands a document of the models' index from a node that holds it to any other.
 *
 * <p>With security on, a node has no user as which to get a document. So nodes pass models among
 * themselves as they pass a shard's files: by an internal action, which no client can call. It
 * reads that one index only, to which a model comes under the operator's own credentials.
 */
public final class ModelShard extends HandledTransportAction<ModelShard.Request, ModelShard.Found> {
  static final ActionType<Found> TYPE = new ActionType<>("internal:dssm/model");

  private final TransportService transport;
  private final ClusterService cluster;
  private final IndicesService indexes;

  @Inject
  public ModelShard(
      TransportService transport,
      ActionFilters filters,
      ClusterService cluster,
      IndicesService indexes) {
    super(TYPE.name(), transport, filters, Request::new, transport.getThreadPool().generic());
    this.transport = transport;
    this.cluster = cluster;
    this.indexes = indexes;
  }

  @Override
  protected void doExecute(Task task, Request request, ActionListener<Found> listener) {
    ClusterState state = cluster.state();
    ShardRouting copy = nearestCopy(state);
    if (copy.currentNodeId().equals(state.nodes().getLocalNodeId())) {
      ActionListener.completeWith(
          listener, () -> read(indexes.getShardOrNull(copy.shardId()), request.id));
      return;
    }
    DiscoveryNode holder = state.nodes().get(copy.currentNodeId());
    var handler =
        new ActionListenerResponseHandler<>(
            listener, Found::new, EsExecutors.DIRECT_EXECUTOR_SERVICE);
    transport.sendRequest(holder, TYPE.name(), request, handler);
  }

  private static ShardRouting nearestCopy(ClusterState state) {
    var routing = Dialect.routingOf(state).index(ModelIndex.INDEX);
    if (routing == null || routing.shard(0).activeShards().isEmpty()) {
      throw new IllegalStateException("no node holds " + ModelIndex.INDEX);
    }
    var copies = routing.shard(0).activeShards();
    String local = state.nodes().getLocalNodeId();
    return copies.stream()
        .filter(copy -> copy.currentNodeId().equals(local))
        .findFirst()
        .orElse(copies.get(0));
  }

  private static Found read(IndexShard shard, String id) throws IOException {
    try (Engine.Searcher searcher = Dialect.searcherOf(shard)) {
      TermQuery byId = new TermQuery(new Term(IdFieldMapper.NAME, Uid.encodeId(id)));
      ScoreDoc[] found = searcher.search(byId, 1).scoreDocs;
      if (found.length == 0) {
        return new Found((Map<String, Object>) null);
      }
      FieldsVisitor stored = new FieldsVisitor(true);
      searcher.storedFields().document(found[0].doc, stored);
      return new Found(
          XContentHelper.convertToMap(stored.source(), false, Dialect.formatOf(stored.source()))
              .v2());
    }
  }

  static final class Request extends UntypedActionRequest {
    private final String id;

    Request(String id) {
      this.id = id;
    }

    Request(StreamInput in) throws IOException {
      super(in);
      id = in.readString();
    }

    @Override
    public void writeTo(StreamOutput out) throws IOException {
      super.writeTo(out);
      out.writeString(id);
    }

    @Override
    public ActionRequestValidationException validate() {
      return null;
    }
  }

  static final class Found extends ActionResponse {
    /** Null if there is no such document. */
    final Map<String, Object> source;

    Found(Map<String, Object> source) {
      this.source = source;
    }

    Found(StreamInput in) throws IOException {
      source = in.readGenericMap();
    }

    @Override
    public void writeTo(StreamOutput out) throws IOException {
      out.writeGenericMap(source);
    }
  }
}
