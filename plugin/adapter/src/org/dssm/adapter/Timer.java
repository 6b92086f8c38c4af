package org.dssm.adapter;

import org.dssm.core.Traffic;
import org.dssm.core.deployment.Deployment;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.node.NodeServices;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.builder.SearchSourceBuilder;

/**
 * Counts how long a user's search takes, and whether it finds anything, under the serving model.
 */
record Timer(
    Traffic.Counts counts,
    long start,
    SearchSourceBuilder source,
    ActionListener<SearchResponse> caller)
    implements ActionListener<SearchResponse> {

  /** Returns who is to get a search's answer. A tool's search, or a rescue's, is not counted. */
  static ActionListener<SearchResponse> before(
      ActionListener<SearchResponse> caller,
      SearchSourceBuilder source,
      Deployment deployment,
      NodeServices node) {
    RerankOptions deployed = deployment.options();
    if (source == null || deployed.deployment() == null || RerankExt.isRescue(source)) {
      return caller;
    }
    RerankOptions asked = RerankExt.optionsOf(source);
    if (asked.model() != null || Boolean.FALSE.equals(asked.enabled())) {
      return caller;
    }
    Traffic.Counts counts = node.stats().traffic.of(deployed.deployment(), deployed.model());
    return new Timer(counts, System.nanoTime(), source, caller);
  }

  @Override
  public void onResponse(SearchResponse response) {
    counts.answered(System.nanoTime() - start, Rescue.foundNothing(source, response));
    caller.onResponse(response);
  }

  @Override
  public void onFailure(Exception cause) {
    caller.onFailure(cause);
  }
}
