package org.dssm.adapter;

import java.io.IOException;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.transport.TransportRequest;

/** A request to one node of OpenSearch 3. */
class VersionedNodeRequest extends TransportRequest {
  VersionedNodeRequest() {}

  VersionedNodeRequest(StreamInput in) throws IOException {
    super(in);
  }
}
