package org.dssm.adapter;

import java.io.IOException;
import org.opensearch.core.common.io.stream.StreamInput;

/** Asks one node of OpenSearch 2 for its stats. */
@SuppressWarnings("deprecation") // OpenSearch 2 deprecates this base class, and still requires it.
final class VersionedNodeRequest extends org.opensearch.action.support.nodes.BaseNodeRequest {
  VersionedNodeRequest() {}

  VersionedNodeRequest(StreamInput in) throws IOException {
    super(in);
  }
}
