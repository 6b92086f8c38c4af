package org.dssm.adapter;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.dssm.core.Skip;
import org.dssm.core.Stats;
import org.dssm.core.search.Enrolment;
import org.dssm.core.search.Interleaving;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.common.document.DocumentField;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.SearchHit;
import org.opensearch.search.SearchHits;

/** Names the arm in a response, and puts an interleaved page in its place. */
record ArmLabels(Enrolment enrolment, Stats stats) {
  void respond(SearchResponse response, ActionListener<SearchResponse> caller) {
    if (enrolment.interleaving() == null) {
      respond(response, null, caller);
      return;
    }
    Responses.retain(response);
    enrolment
        .interleaving()
        .page(EngineHit.allOf(response.getHits()))
        .whenComplete(
            (page, failure) -> {
              try {
                if (failure == null) {
                  respond(response, page, caller);
                } else {
                  respondPlainly(response, new IllegalStateException(failure), caller);
                }
              } finally {
                Responses.release(response);
              }
            });
  }

  private void respond(
      SearchResponse response, Interleaving.Page page, ActionListener<SearchResponse> caller) {
    SearchResponse labelled;
    try {
      labelled = labelled(response, page);
    } catch (RuntimeException e) {
      respondPlainly(response, e, caller);
      return;
    }
    Responses.send(labelled, caller);
  }

  private SearchResponse labelled(SearchResponse response, Interleaving.Page page) {
    SearchHits hits = page == null ? response.getHits() : hitsOf(page, response.getHits());
    for (int rank = 0; rank < hits.getHits().length; rank++) {
      String arm = page == null ? enrolment.arm() : page.teams().get(rank);
      Dialect.addField(hits.getAt(rank), new DocumentField(Enrolment.HIT_FIELD, List.of(arm)));
    }
    if (enrolment.queryLog() == null) {
      return Responses.with(response, hits, enrolment.forResponse());
    }
    // The UBI plugin writes a response's ext itself, and a second one would be invalid JSON.
    enrolment.addToQueryLog(page);
    return Responses.with(response, hits, Map.of());
  }

  private static SearchHits hitsOf(Interleaving.Page page, SearchHits ofControl) {
    SearchHit[] hits = new SearchHit[page.hits().size()];
    Arrays.setAll(hits, rank -> ((EngineHit) page.hits().get(rank)).hit());
    for (int rank = 0; rank < hits.length; rank++) {
      hits[rank].score(page.scores().get(rank));
    }
    return new SearchHits(hits, ofControl.getTotalHits(), ofControl.getMaxScore());
  }

  private void respondPlainly(
      SearchResponse response, Exception cause, ActionListener<SearchResponse> caller) {
    stats.skip(Skip.ERROR);
    stats.warn("a search could not take part in an experiment, and names no arm", cause);
    caller.onResponse(response);
  }
}
