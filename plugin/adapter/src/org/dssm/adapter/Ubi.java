package org.dssm.adapter;

import java.util.Map;
import org.dssm.core.search.Search;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;

/** A request's {@code ext.ubi}. */
final class Ubi {
  private Ubi() {}

  /** Null if the request has none. */
  @SuppressWarnings("unchecked")
  static Search.QueryLog queryLog(SearchSourceBuilder source) {
    for (SearchExtBuilder ext : source.ext()) {
      if (ext.getWriteableName().equals("ubi")) {
        Object parameters = OtherPlugins.get(ext, "getParams");
        return new Search.QueryLog(
            (String) OtherPlugins.get(parameters, "getClientId"),
            (Map<String, String>) OtherPlugins.get(parameters, "getQueryAttributes"));
      }
    }
    return null;
  }
}
