package org.dssm.adapter;

import java.util.Arrays;
import java.util.List;
import org.dssm.core.search.Search;
import org.opensearch.common.document.DocumentField;
import org.opensearch.search.SearchHit;
import org.opensearch.search.SearchHits;

/** A hit that may go on an interleaved page. */
record EngineHit(SearchHit hit) implements Search.Hit {
  static List<Search.Hit> allOf(SearchHits hits) {
    return Arrays.stream(Responses.detached(hits).getHits())
        .<Search.Hit>map(EngineHit::new)
        .toList();
  }

  @Override
  public String id() {
    return hit.getId();
  }

  @Override
  public String key(String collapseField) {
    if (collapseField != null) {
      DocumentField group = hit.field(collapseField);
      return group == null ? "" : group.getValues().toString();
    }
    return hit.getShard().getShardId() + hit.getId();
  }

  @Override
  public float score() {
    return hit.getScore();
  }
}
