package org.dssm.adapter;

import java.io.IOException;
import org.opensearch.core.common.io.stream.StreamInput;

/** A request to one node of OpenSearch 2. */
@SuppressWarnings("deprecation") // OpenSearch 2 deprecates this base class, and still requires it.
class VersionedNodeRequest extends org.opensearch.action.support.nodes.BaseNodeRequest {
  VersionedNodeRequest() {}

  VersionedNodeRequest(StreamInput in) throws IOException {
    super(in);
  }
}
