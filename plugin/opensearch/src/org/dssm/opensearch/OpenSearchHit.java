package org.dssm.opensearch;

import java.util.Arrays;
import java.util.List;
import org.dssm.core.search.Search;
import org.opensearch.action.search.SearchResponse;
import org.opensearch.search.SearchHit;

/** A hit that may go on an interleaved page. */
record OpenSearchHit(SearchHit hit) implements Search.Hit {
  static List<Search.Hit> allOf(SearchResponse response) {
    return Arrays.stream(response.getHits().getHits()).<Search.Hit>map(OpenSearchHit::new).toList();
  }

  @Override
  public String id() {
    return hit.getId();
  }

  @Override
  public String key() {
    return hit.getShard().getShardId() + hit.getId();
  }

  @Override
  public float score() {
    return hit.getScore();
  }
}
