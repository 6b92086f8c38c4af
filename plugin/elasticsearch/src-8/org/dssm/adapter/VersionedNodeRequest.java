package org.dssm.adapter;

import java.io.IOException;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.transport.TransportRequest;

/** A request to one node of Elasticsearch 8. */
class VersionedNodeRequest extends TransportRequest {
  VersionedNodeRequest() {}

  VersionedNodeRequest(StreamInput in) throws IOException {
    super(in);
  }
}
