package org.dssm.adapter;

import java.io.IOException;
import org.elasticsearch.action.support.nodes.BaseNodesRequest;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.core.TimeValue;
import org.elasticsearch.transport.AbstractTransportRequest;

/** The requests that ask the nodes of Elasticsearch 9 for their stats. */
final class VersionedRequests {
  private VersionedRequests() {}

  static final class OfAllNodes extends BaseNodesRequest {
    OfAllNodes(TimeValue timeout) {
      super(new String[0]);
      setTimeout(timeout);
    }
  }

  static final class OfOneNode extends AbstractTransportRequest {
    OfOneNode() {}

    OfOneNode(StreamInput in) throws IOException {
      super(in);
    }
  }
}
