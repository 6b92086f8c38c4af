package org.dssm.adapter;

import java.util.List;
import org.dssm.core.deployment.Deployment;
import org.dssm.core.deployment.Deployments;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.search.Enrolment;
import org.elasticsearch.action.ActionListener;
import org.elasticsearch.action.ActionRequest;
import org.elasticsearch.action.ActionResponse;
import org.elasticsearch.action.search.SearchRequest;
import org.elasticsearch.action.search.SearchResponse;
import org.elasticsearch.action.support.ActionFilterChain;
import org.elasticsearch.action.support.ContextPreservingActionListener;
import org.elasticsearch.action.support.MappedActionFilter;
import org.elasticsearch.cluster.ClusterState;
import org.elasticsearch.search.builder.SearchSourceBuilder;
import org.elasticsearch.search.retriever.StandardRetrieverBuilder;
import org.elasticsearch.tasks.Task;

/** Sees every search after security has, and has those of deployed indexes reranked. */
record SearchFilter(Coordinator coordinator, InnerSearches inner) implements MappedActionFilter {
  @Override
  public String actionName() {
    return Dialect.SEARCH.name();
  }

  @Override
  @SuppressWarnings("unchecked")
  public <Request extends ActionRequest, Response extends ActionResponse> void apply(
      Task task,
      String action,
      Request request,
      ActionListener<Response> listener,
      ActionFilterChain<Request, Response> chain) {
    SearchRequest search = (SearchRequest) request;
    if (inner.isRunningOne()) {
      chain.proceed(task, action, request, listener);
      return;
    }
    ActionListener<SearchResponse> onward = (ActionListener<SearchResponse>) listener;
    try {
      onward = routed(search, onward);
    } catch (RuntimeException e) {
      coordinator.router().failed(e);
    }
    inner.start(
        search.source(),
        (ActionListener<Response>) onward,
        outer -> chain.proceed(task, action, request, outer));
  }

  /** Changes the request, and returns who is to get its answer. */
  private ActionListener<SearchResponse> routed(
      SearchRequest request, ActionListener<SearchResponse> caller) {
    ClusterState state = coordinator.cluster().state();
    Deployments deployments = coordinator.node().deploymentsIn(new EngineCluster(state.metadata()));
    if (deployments.isEmpty() || Dialect.isPlain(request)) {
      return caller;
    }
    List<IndexId> indexes = coordinator.localIndexes(request, state);
    List<Deployment> searched = Coordinator.serving(request, indexes, deployments);
    if (searched.isEmpty()) {
      return caller;
    }
    unpackStandardRetriever(request.source());
    ActionListener<SearchResponse> timed =
        Timer.before(caller, request.source(), searched.get(0), coordinator.node());
    ActionListener<SearchResponse> listener =
        Rescue.before(timed, request, indexes, searched.get(0), coordinator);
    Enrolment enrolment = coordinator.route(request, indexes, RerankOptions.NONE);
    if (enrolment == null) {
      return listener;
    }
    ArmLabels labels = new ArmLabels(enrolment, coordinator.node().stats());
    return ContextPreservingActionListener.wrapPreservingContext(listener, coordinator.threads())
        .delegateFailure((onward, response) -> labels.respond(response, onward));
  }

  /** It is another way to write a plain search, into which the engine would soon turn it too. */
  private static void unpackStandardRetriever(SearchSourceBuilder source) {
    if (source != null && source.retriever() instanceof StandardRetrieverBuilder standard) {
      source.retriever(null);
      standard.extractToSearchSourceBuilder(source, false);
    }
  }
}
