package org.dssm.adapter;

import java.io.IOException;
import org.elasticsearch.action.support.nodes.BaseNodesRequest;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.core.TimeValue;
import org.elasticsearch.transport.TransportRequest;

/** The requests that ask the nodes of Elasticsearch 8 for their stats. */
final class VersionedRequests {
  private VersionedRequests() {}

  static final class OfAllNodes extends BaseNodesRequest<OfAllNodes> {
    OfAllNodes(TimeValue timeout) {
      super(new String[0]);
      timeout(timeout);
    }
  }

  static final class OfOneNode extends TransportRequest {
    OfOneNode() {}

    OfOneNode(StreamInput in) throws IOException {
      super(in);
    }
  }
}
