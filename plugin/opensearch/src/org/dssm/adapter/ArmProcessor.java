package org.dssm.adapter;

import org.dssm.core.Stats;
import org.dssm.core.search.Enrolment;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.action.support.ContextPreservingActionListener;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.pipeline.AbstractProcessor;
import org.opensearch.search.pipeline.PipelineProcessingContext;
import org.opensearch.search.pipeline.SearchResponseProcessor;

/** {@code dssm_arm}: names the arm in a response, and puts an interleaved page in its place. */
final class ArmProcessor extends AbstractProcessor implements SearchResponseProcessor {
  static final String TYPE = "dssm_arm";

  /** Under this key, the request processor hands over a search's {@link Enrolment}. */
  static final String ENROLMENT = "dssm.enrolment";

  private final ThreadContext threads;
  private final Stats stats;

  ArmProcessor(
      String tag, String description, boolean ignoreFailure, ThreadContext threads, Stats stats) {
    super(tag, description, ignoreFailure);
    this.threads = threads;
    this.stats = stats;
  }

  @Override
  public SearchResponse processResponse(SearchRequest request, SearchResponse response) {
    return response;
  }

  @Override
  public void processResponseAsync(
      SearchRequest request,
      SearchResponse response,
      PipelineProcessingContext context,
      ActionListener<SearchResponse> listener) {
    if (context.getAttribute(ENROLMENT) instanceof Enrolment enrolment) {
      var caller = ContextPreservingActionListener.wrapPreservingContext(listener, threads);
      new ArmLabels(enrolment, stats).respond(response, caller);
    } else {
      listener.onResponse(response);
    }
  }

  @Override
  public String getType() {
    return TYPE;
  }
}
