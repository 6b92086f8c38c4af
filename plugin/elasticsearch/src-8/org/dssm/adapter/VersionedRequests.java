package org.dssm.adapter;

import java.io.IOException;
import org.elasticsearch.action.support.nodes.BaseNodesRequest;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.transport.TransportRequest;

/** The requests that ask the nodes of Elasticsearch 8 for their stats. */
final class VersionedRequests {
  private VersionedRequests() {}

  static final class OfAllNodes extends BaseNodesRequest<OfAllNodes> {
    OfAllNodes() {
      super(new String[0]);
    }
  }

  static final class OfOneNode extends TransportRequest {
    OfOneNode() {}

    OfOneNode(StreamInput in) throws IOException {
      super(in);
    }
  }
}
