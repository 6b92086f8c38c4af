package org.dssm.adapter;

import org.elasticsearch.action.support.nodes.BaseNodesRequest;
import org.elasticsearch.core.TimeValue;

/** A request to every node of Elasticsearch 9. */
final class VersionedNodesRequest extends BaseNodesRequest {
  VersionedNodesRequest(TimeValue timeout) {
    super(new String[0]);
    setTimeout(timeout);
  }
}
