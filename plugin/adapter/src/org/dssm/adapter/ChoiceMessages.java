package org.dssm.adapter;

import java.io.IOException;
import java.time.Duration;
import org.dssm.core.node.NodeServices;
import org.dssm.core.node.PointsInTime.Choice;
import org.opensearch.action.ActionListenerResponseHandler;
import org.opensearch.cluster.node.DiscoveryNode;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.action.ActionResponse;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.transport.TransportService;

/** Tells the other nodes which clicks a point in time reads. No search waits for their answers. */
record ChoiceMessages(TransportService transport, ClusterService cluster, NodeServices node) {
  private static final String ACTION = "internal:dssm/point_in_time";

  void start() {
    transport.registerRequestHandler(
        ACTION,
        Dialect.SAME_THREAD,
        Message::new,
        (message, channel, task) -> {
          node.pointsInTime().adopt(message.choice);
          channel.sendResponse(new Taken());
        });
    node.pointsInTime().tell(this::sendToOthers);
  }

  private void sendToOthers(Choice choice) {
    // As the node itself, since a user may run no internal action.
    ThreadContext.StoredContext caller =
        transport.getThreadPool().getThreadContext().stashContext();
    try (caller) {
      for (DiscoveryNode member : cluster.state().nodes()) {
        String format = member.getAttributes().get(NodeServices.FORMAT_ATTRIBUTE);
        if (NodeServices.FORMAT.equals(format) && !member.equals(cluster.localNode())) {
          send(member, choice);
        }
      }
    }
  }

  private void send(DiscoveryNode member, Choice choice) {
    ActionListener<Taken> listener =
        ActionListener.wrap(
            taken -> {},
            cause -> node.stats().warn("a node was not told a point in time's clicks", cause));
    transport.sendRequest(
        member,
        ACTION,
        new Message(choice),
        new ActionListenerResponseHandler<>(listener, in -> new Taken(), Dialect.SAME_THREAD));
  }

  private static final class Message extends VersionedNodeRequest {
    final Choice choice;

    Message(Choice choice) {
      this.choice = choice;
    }

    Message(StreamInput in) throws IOException {
      super(in);
      choice = new Choice(in.readLong(), in.readString(), Duration.ofMillis(in.readVLong()));
    }

    @Override
    public void writeTo(StreamOutput out) throws IOException {
      super.writeTo(out);
      out.writeLong(choice.point());
      out.writeString(choice.version());
      out.writeVLong(choice.time().toMillis());
    }
  }

  private static final class Taken extends ActionResponse {
    @Override
    public void writeTo(StreamOutput out) {}
  }
}
