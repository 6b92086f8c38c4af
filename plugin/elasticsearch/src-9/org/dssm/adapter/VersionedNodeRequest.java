package org.dssm.adapter;

import java.io.IOException;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.transport.AbstractTransportRequest;

/** A request to one node of Elasticsearch 9. */
class VersionedNodeRequest extends AbstractTransportRequest {
  VersionedNodeRequest() {}

  VersionedNodeRequest(StreamInput in) throws IOException {
    super(in);
  }
}
