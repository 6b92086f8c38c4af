package org.dssm.adapter;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.dssm.core.deployment.Deployment;
import org.dssm.core.deployment.Deployments;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.node.NodeServices;
import org.dssm.core.search.Enrolment;
import org.dssm.core.search.Router;
import org.opensearch.OpenSearchException;
import org.opensearch.action.ActionRequest;
import org.opensearch.action.ActionType;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.support.ContextPreservingActionListener;
import org.opensearch.cluster.ClusterState;
import org.opensearch.cluster.metadata.IndexNameExpressionResolver;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.action.ActionResponse;
import org.opensearch.core.index.Index;
import org.opensearch.core.xcontent.NamedXContentRegistry;

/** Hands searches to the core's router. */
record Coordinator(
    NodeServices node,
    Router router,
    ClusterService cluster,
    IndexNameExpressionResolver resolver,
    NamedXContentRegistry registry,
    Actions actions,
    ThreadContext threads) {

  /** Returns the search's part in an experiment, or null. Never throws. */
  Enrolment route(SearchRequest request, List<IndexId> indexes, RerankOptions defaults) {
    return router.route(searchOf(request), indexes, defaults);
  }

  boolean canRescue(SearchRequest request, List<IndexId> indexes) {
    return router.canRescue(searchOf(request), indexes);
  }

  /** The deployments that serve a search of these indexes. */
  static List<Deployment> serving(
      SearchRequest request, List<IndexId> indexes, Deployments deployments) {
    List<String> targets = List.of(Dialect.indexNames(request));
    return indexes.stream()
        .map(index -> deployments.route(index, targets).deployment())
        .filter(Objects::nonNull)
        .toList();
  }

  private EngineSearch searchOf(SearchRequest request) {
    return new EngineSearch(request, registry, node, this::inSameContext);
  }

  /** The search goes on from the listener, and must still be its caller's. */
  private <In extends ActionRequest, Out extends ActionResponse> void inSameContext(
      ActionType<Out> action, In request, ActionListener<Out> listener) {
    actions.execute(
        action, request, ContextPreservingActionListener.wrapPreservingContext(listener, threads));
  }

  /** The searched indexes of this cluster. None if the engine is going to refuse their names. */
  List<IndexId> localIndexes(SearchRequest request, ClusterState state) {
    String[] names = Dialect.indexNames(request);
    String[] local =
        Arrays.stream(names).filter(name -> !IndexId.isRemote(name)).toArray(String[]::new);
    if (local.length == 0 && names.length > 0) {
      return List.of();
    }
    try {
      Index[] indexes = resolver.concreteIndices(state, request.indicesOptions(), true, local);
      return Arrays.stream(indexes).map(EngineCluster::idOf).toList();
    } catch (OpenSearchException | IllegalArgumentException e) {
      return List.of();
    }
  }
}
