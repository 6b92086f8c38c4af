package org.dssm.adapter;

import org.elasticsearch.action.support.nodes.BaseNodesRequest;
import org.elasticsearch.core.TimeValue;

/** A request to every node of Elasticsearch 8. */
final class VersionedNodesRequest extends BaseNodesRequest<VersionedNodesRequest> {
  VersionedNodesRequest(TimeValue timeout) {
    super(new String[0]);
    timeout(timeout);
  }
}
