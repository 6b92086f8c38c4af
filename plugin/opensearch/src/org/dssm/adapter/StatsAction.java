package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.dssm.core.node.NodeServices;
import org.opensearch.action.ActionType;
import org.opensearch.action.FailedNodeException;
import org.opensearch.action.support.ActionFilters;
import org.opensearch.action.support.nodes.BaseNodeResponse;
import org.opensearch.action.support.nodes.BaseNodesRequest;
import org.opensearch.action.support.nodes.BaseNodesResponse;
import org.opensearch.action.support.nodes.TransportNodesAction;
import org.opensearch.cluster.ClusterName;
import org.opensearch.cluster.node.DiscoveryNode;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.inject.Inject;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.ToXContentFragment;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.rest.RestRequest;
import org.opensearch.rest.action.RestActions;
import org.opensearch.threadpool.ThreadPool;
import org.opensearch.transport.TransportService;

/** {@code GET _plugins/_dssm/stats}: every node's counters, models and cache. */
public final class StatsAction
    extends TransportNodesAction<
        StatsAction.Request, StatsAction.Response, VersionedNodeRequest, StatsAction.NodeStats> {
  static final ActionType<Response> TYPE =
      new ActionType<>("cluster:monitor/dssm/stats", Response::new);

  private final NodeServices node;

  @Inject
  public StatsAction(
      ThreadPool threads,
      ClusterService cluster,
      TransportService transport,
      ActionFilters filters,
      NodeServices node) {
    super(
        TYPE.name(),
        threads,
        cluster,
        transport,
        filters,
        Request::new,
        VersionedNodeRequest::new,
        ThreadPool.Names.MANAGEMENT,
        NodeStats.class);
    this.node = node;
    // The engine gives its transport only to an action.
    new ChoiceMessages(transport, cluster, node).start();
  }

  @Override
  protected NodeStats nodeOperation(VersionedNodeRequest request) {
    return new NodeStats(clusterService.localNode(), node.snapshot());
  }

  @Override
  protected VersionedNodeRequest newNodeRequest(Request request) {
    return new VersionedNodeRequest();
  }

  @Override
  protected NodeStats newNodeResponse(StreamInput in) throws IOException {
    return new NodeStats(in);
  }

  @Override
  protected Response newResponse(
      Request request, List<NodeStats> nodes, List<FailedNodeException> failures) {
    return new Response(clusterService.getClusterName(), nodes, failures);
  }

  static final class Handler extends VersionedRestHandler {
    @Override
    public String getName() {
      return "dssm_stats";
    }

    @Override
    public List<Route> routes() {
      return List.of(new Route(RestRequest.Method.GET, "/_plugins/_dssm/stats"));
    }

    @Override
    protected RestChannelConsumer prepare(
        RestRequest request, Actions actions, ThreadContext threads) {
      return channel ->
          actions.execute(
              TYPE,
              new Request().timeout("10s"),
              new RestActions.NodesResponseRestListener<>(channel));
    }
  }

  static final class Request extends BaseNodesRequest<Request> {
    Request() {
      super(new String[0]);
    }

    Request(StreamInput in) throws IOException {
      super(in);
    }
  }

  static final class NodeStats extends BaseNodeResponse {
    private final Map<String, Object> stats;

    NodeStats(DiscoveryNode node, Map<String, Object> stats) {
      super(node);
      this.stats = stats;
    }

    NodeStats(StreamInput in) throws IOException {
      super(in);
      stats = in.readMap();
    }

    @Override
    public void writeTo(StreamOutput out) throws IOException {
      super.writeTo(out);
      out.writeMap(stats);
    }
  }

  static final class Response extends BaseNodesResponse<NodeStats> implements ToXContentFragment {
    Response(ClusterName cluster, List<NodeStats> nodes, List<FailedNodeException> failures) {
      super(cluster, nodes, failures);
    }

    Response(StreamInput in) throws IOException {
      super(in);
    }

    @Override
    protected List<NodeStats> readNodesFrom(StreamInput in) throws IOException {
      return in.readList(NodeStats::new);
    }

    @Override
    protected void writeNodesTo(StreamOutput out, List<NodeStats> nodes) throws IOException {
      out.writeList(nodes);
    }

    @Override
    public XContentBuilder toXContent(XContentBuilder builder, Params params) throws IOException {
      builder.startObject("nodes");
      for (NodeStats node : getNodes()) {
        builder.field(node.getNode().getId(), node.stats);
      }
      return builder.endObject();
    }
  }
}
