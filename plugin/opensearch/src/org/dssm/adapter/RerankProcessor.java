package org.dssm.adapter;

import java.util.List;
import java.util.Map;
import org.dssm.core.Json;
import org.dssm.core.deployment.Filter;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.search.Enrolment;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.search.pipeline.AbstractProcessor;
import org.opensearch.search.pipeline.PipelineProcessingContext;
import org.opensearch.search.pipeline.SearchRequestProcessor;

/** {@code dssm_rerank}. With no options, it does what each searched index's deployment says. */
final class RerankProcessor extends AbstractProcessor implements SearchRequestProcessor {
  static final String TYPE = "dssm_rerank";

  private final RerankOptions options;
  private final Coordinator coordinator;

  RerankProcessor(
      String tag,
      String description,
      boolean ignoreFailure,
      Map<String, Object> config,
      Coordinator coordinator) {
    super(tag, description, ignoreFailure);
    Filter.Parser filters = coordinator.node().host()::parseFilter;
    this.options = RerankOptions.ofOperator(new Json(TYPE, config), filters);
    this.coordinator = coordinator;
    config.clear(); // The engine refuses a processor that leaves options unread.
  }

  @Override
  public SearchRequest processRequest(SearchRequest request) {
    route(request);
    return request;
  }

  @Override
  public SearchRequest processRequest(SearchRequest request, PipelineProcessingContext context) {
    if (context.getAttribute(ArmProcessor.ENROLMENT) == null) {
      context.setAttribute(ArmProcessor.ENROLMENT, route(request));
    }
    return request;
  }

  private Enrolment route(SearchRequest request) {
    List<IndexId> indexes = coordinator.localIndexes(request, coordinator.cluster().state());
    return coordinator.route(request, indexes, options);
  }

  @Override
  public String getType() {
    return TYPE;
  }
}
