package org.dssm.opensearch;

import java.util.ArrayList;
import java.util.List;
import org.dssm.core.Skip;
import org.dssm.core.Stats;
import org.dssm.core.search.Enrolment;
import org.dssm.core.search.Interleaving;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.action.support.ContextPreservingActionListener;
import org.opensearch.common.document.DocumentField;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.SearchHit;
import org.opensearch.search.SearchHits;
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
    if (!(context.getAttribute(ENROLMENT) instanceof Enrolment enrolment)) {
      listener.onResponse(response);
    } else if (enrolment.interleaving() == null) {
      listener.onResponse(named(response, enrolment, null));
    } else {
      var caller = ContextPreservingActionListener.wrapPreservingContext(listener, threads);
      enrolment
          .interleaving()
          .page(OpenSearchHit.allOf(response))
          .thenApply(page -> named(response, enrolment, page))
          .exceptionally(failure -> plain(response, new IllegalStateException(failure)))
          .thenAccept(answer -> ActionListener.completeWith(caller, () -> answer));
    }
  }

  private SearchResponse named(
      SearchResponse response, Enrolment enrolment, Interleaving.Page page) {
    try {
      SearchHits hits = page == null ? response.getHits() : hitsOf(page, response.getHits());
      for (int rank = 0; rank < hits.getHits().length; rank++) {
        String arm = page == null ? enrolment.arm() : page.teams().get(rank);
        DocumentField field = new DocumentField(Enrolment.HIT_FIELD, List.of(arm));
        hits.getAt(rank).setDocumentField(field.getName(), field);
      }
      List<SearchExtBuilder> ext =
          new ArrayList<>(response.getInternalResponse().getSearchExtBuilders());
      if (enrolment.queryLog() == null) {
        RerankExt.note(ext, enrolment.forResponse());
      } else {
        // The UBI plugin writes a response's ext itself, and a second one would be invalid JSON.
        enrolment.addToQueryLog(page);
      }
      return SearchCopies.of(response, hits, ext);
    } catch (RuntimeException e) {
      return plain(response, e);
    }
  }

  private static SearchHits hitsOf(Interleaving.Page page, SearchHits ofControl) {
    SearchHit[] hits = new SearchHit[page.hits().size()];
    for (int rank = 0; rank < hits.length; rank++) {
      hits[rank] = ((OpenSearchHit) page.hits().get(rank)).hit();
      hits[rank].score(page.scores().get(rank));
    }
    return new SearchHits(hits, ofControl.getTotalHits(), ofControl.getMaxScore());
  }

  private SearchResponse plain(SearchResponse response, Exception cause) {
    stats.skip(Skip.ERROR);
    stats.warn("a search could not take part in an experiment, and names no arm", cause);
    return response;
  }

  @Override
  public String getType() {
    return TYPE;
  }
}
