package org.dssm.adapter;

import java.util.List;
import org.dssm.core.deployment.Deployment;
import org.dssm.core.deployment.Deployments;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.query.Request;
import org.opensearch.action.ActionRequest;
import org.opensearch.action.search.SearchAction;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.action.support.ActionFilter;
import org.opensearch.action.support.ActionFilterChain;
import org.opensearch.cluster.ClusterState;
import org.opensearch.cluster.metadata.Metadata;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.action.ActionResponse;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.tasks.Task;

/**
 * Sees every search, with no setting on any index, and has those of deployed indexes reranked.
 *
 * <p>Most are changed here, before the team's search pipeline. Where reranking must come after that
 * pipeline, or goes on in the response, the search runs a copy of it that has the plugin's
 * processors too.
 */
record SearchFilter(Coordinator coordinator, InnerSearches inner) implements ActionFilter {
  private static final String ARM_PREFIX = "dssm-";

  /** After security, which may narrow the indexes. */
  @Override
  public int order() {
    return 0;
  }

  @Override
  @SuppressWarnings({"removal", "unchecked"}) // 2.19 has no other form of this method.
  public <Request extends ActionRequest, Response extends ActionResponse> void apply(
      Task task,
      String action,
      Request request,
      ActionListener<Response> listener,
      ActionFilterChain<Request, Response> chain) {
    if (!action.equals(SearchAction.NAME)
        || !(request instanceof SearchRequest search)
        || inner.isRunningOne()) {
      chain.proceed(task, action, request, listener);
      return;
    }
    Onward onward = routedOrAsItCame(new Onward(search, (ActionListener<SearchResponse>) listener));
    inner.start(
        search.source(),
        (ActionListener<Response>) onward.listener,
        outer -> chain.proceed(task, action, (Request) onward.request, outer));
  }

  private Onward routedOrAsItCame(Onward incoming) {
    try {
      return routed(incoming);
    } catch (RuntimeException e) {
      coordinator.router().failed(e);
      return incoming;
    }
  }

  /** A search, and who gets its answer. */
  private record Onward(SearchRequest request, ActionListener<SearchResponse> listener) {}

  private Onward routed(Onward incoming) {
    SearchRequest asked = incoming.request;
    ClusterState state = coordinator.cluster().state();
    Metadata metadata = state.metadata();
    String arm = armOf(asked.pipeline());
    SearchRequest request = arm == null ? asked : withDefaultPipeline(asked);
    Deployments deployments = coordinator.node().deploymentsIn(new EngineCluster(metadata));
    if (deployments.isEmpty() || SearchPipeline.NONE.equals(request.pipeline())) {
      return new Onward(request, incoming.listener);
    }
    List<IndexId> indexes = coordinator.localIndexes(request, state);
    List<Deployment> searched = Coordinator.serving(request, indexes, deployments);
    SearchPipeline pipeline =
        searched.isEmpty() ? null : SearchPipeline.of(request, indexes, metadata);
    if (pipeline == null) {
      return new Onward(request, incoming.listener);
    }
    ActionListener<SearchResponse> timed =
        Timer.before(incoming.listener, asked.source(), searched.get(0), coordinator.node());
    ActionListener<SearchResponse> listener =
        Rescue.before(timed, asked, indexes, searched.get(0), coordinator);
    return new Onward(reranked(request, arm, pipeline, indexes, searched), listener);
  }

  private SearchRequest reranked(
      SearchRequest request,
      String arm,
      SearchPipeline pipeline,
      List<IndexId> indexes,
      List<Deployment> searched) {
    if (arm == null && pipeline.reranks()) {
      return request;
    }
    boolean inExperiment = searched.stream().anyMatch(one -> one.options().experiment() != null);
    boolean canRankNow = !inExperiment && arm == null && pipeline.keepsRescorer();
    if (canRankNow || request.source() == null || EngineSearch.isCrossCluster(request)) {
      coordinator.route(request, indexes, RerankOptions.NONE);
      return request;
    }
    SearchSourceBuilder source = request.source().shallowCopy();
    source.pipeline(null).searchPipelineSource(pipeline.withReranking(arm));
    return withDefaultPipeline(request).source(source);
  }

  /** The arm that {@code dssm-NAME@ARM} asks for, or null. No pipeline has that name. */
  private static String armOf(String pipeline) {
    boolean namesArm =
        pipeline != null && pipeline.startsWith(ARM_PREFIX) && pipeline.contains("@");
    return namesArm ? pipeline.substring(pipeline.indexOf('@') + 1) : null;
  }

  /** A copy, because a caller that retries sends the same request again. */
  private static SearchRequest withDefaultPipeline(SearchRequest request) {
    return SearchCopies.of(request).pipeline(null);
  }
}
