package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.dssm.core.node.NodeServices;
import org.elasticsearch.action.ActionType;
import org.elasticsearch.action.FailedNodeException;
import org.elasticsearch.action.support.ActionFilters;
import org.elasticsearch.action.support.TransportAction;
import org.elasticsearch.action.support.nodes.BaseNodeResponse;
import org.elasticsearch.action.support.nodes.BaseNodesResponse;
import org.elasticsearch.action.support.nodes.TransportNodesAction;
import org.elasticsearch.cluster.ClusterName;
import org.elasticsearch.cluster.node.DiscoveryNode;
import org.elasticsearch.cluster.service.ClusterService;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.common.io.stream.StreamOutput;
import org.elasticsearch.common.util.concurrent.ThreadContext;
import org.elasticsearch.core.TimeValue;
import org.elasticsearch.injection.guice.Inject;
import org.elasticsearch.rest.RestRequest;
import org.elasticsearch.rest.action.RestActions;
import org.elasticsearch.tasks.Task;
import org.elasticsearch.threadpool.ThreadPool;
import org.elasticsearch.transport.TransportService;
import org.elasticsearch.xcontent.ToXContentFragment;
import org.elasticsearch.xcontent.XContentBuilder;

/** {@code GET _plugins/_dssm/stats}: every node's counters, models and cache. */
public final class StatsAction
    extends TransportNodesAction<
        VersionedNodesRequest,
        StatsAction.Response,
        VersionedNodeRequest,
        StatsAction.NodeStats,
        Void> {
  static final ActionType<Response> TYPE = new ActionType<>("cluster:monitor/dssm/stats");

  private final NodeServices node;

  @Inject
  public StatsAction(
      ClusterService cluster,
      TransportService transport,
      ActionFilters filters,
      NodeServices node) {
    super(
        TYPE.name(),
        cluster,
        transport,
        filters,
        VersionedNodeRequest::new,
        transport.getThreadPool().executor(ThreadPool.Names.MANAGEMENT));
    this.node = node;
    // The engine gives its transport only to an action.
    new ChoiceMessages(transport, cluster, node).start();
  }

  @Override
  protected NodeStats nodeOperation(VersionedNodeRequest request, Task task) {
    return new NodeStats(clusterService.localNode(), node.snapshot());
  }

  @Override
  protected VersionedNodeRequest newNodeRequest(VersionedNodesRequest request) {
    return new VersionedNodeRequest();
  }

  @Override
  protected NodeStats newNodeResponse(StreamInput in, DiscoveryNode from) throws IOException {
    return new NodeStats(in, from);
  }

  @Override
  protected Response newResponse(
      VersionedNodesRequest request, List<NodeStats> nodes, List<FailedNodeException> failures) {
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
      var ofAll = new VersionedNodesRequest(TimeValue.timeValueSeconds(10));
      return channel ->
          actions.execute(TYPE, ofAll, new RestActions.NodesResponseRestListener<>(channel));
    }
  }

  static final class NodeStats extends BaseNodeResponse {
    private final Map<String, Object> stats;

    NodeStats(DiscoveryNode node, Map<String, Object> stats) {
      super(node);
      this.stats = stats;
    }

    NodeStats(StreamInput in, DiscoveryNode node) throws IOException {
      super(in, node);
      stats = in.readGenericMap();
    }

    @Override
    public void writeTo(StreamOutput out) throws IOException {
      super.writeTo(out);
      out.writeGenericMap(stats);
    }
  }

  /** It never leaves the node that was asked. */
  static final class Response extends BaseNodesResponse<NodeStats> implements ToXContentFragment {
    Response(ClusterName cluster, List<NodeStats> nodes, List<FailedNodeException> failures) {
      super(cluster, nodes, failures);
    }

    @Override
    protected List<NodeStats> readNodesFrom(StreamInput in) {
      return TransportAction.localOnly();
    }

    @Override
    protected void writeNodesTo(StreamOutput out, List<NodeStats> nodes) {
      TransportAction.localOnly();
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
