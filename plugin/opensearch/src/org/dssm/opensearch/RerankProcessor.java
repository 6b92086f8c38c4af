package org.dssm.plugin;

import java.util.Map;
import org.dssm.model.Json;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.cluster.ClusterState;
import org.opensearch.search.pipeline.AbstractProcessor;
import org.opensearch.search.pipeline.PipelineProcessingContext;
import org.opensearch.search.pipeline.SearchRequestProcessor;

/** {@code dssm_rerank}. With no options, it does what each searched index's deployment says. */
final class RerankProcessor extends AbstractProcessor implements SearchRequestProcessor {
  static final String TYPE = "dssm_rerank";

  private final RerankOptions options;
  private final Router router;

  RerankProcessor(
      String tag,
      String description,
      boolean ignoreFailure,
      Map<String, Object> config,
      Router router) {
    super(tag, description, ignoreFailure);
    this.options =
        RerankOptions.parse(
            new Json(TYPE, config), RerankOptions.OF_PROCESSOR, router.reranker().registry());
    this.router = router;
    config.clear(); // The engine refuses a processor that leaves options unread.
  }

  @Override
  public SearchRequest processRequest(SearchRequest request) {
    route(request);
    return request;
  }

  @Override
  public SearchRequest processRequest(SearchRequest request, PipelineProcessingContext context) {
    if (context.getAttribute(Trial.KEY) == null) {
      context.setAttribute(Trial.KEY, route(request));
    }
    return request;
  }

  private Trial route(SearchRequest request) {
    ClusterState state = router.node().cluster().state();
    return router.route(request, router.localIndexes(request, state), options);
  }

  @Override
  public String getType() {
    return TYPE;
  }
}
