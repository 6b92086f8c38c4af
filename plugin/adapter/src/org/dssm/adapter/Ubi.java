package org.dssm.adapter;

import java.util.Map;
import org.dssm.core.search.Search;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;

/** A request's {@code ext.ubi}. Its class is another plugin's, so only reflection can reach it. */
final class Ubi {
  private Ubi() {}

  /** Null if the request has none. */
  @SuppressWarnings("unchecked")
  static Search.QueryLog queryLog(SearchSourceBuilder source) {
    for (SearchExtBuilder ext : source.ext()) {
      if (ext.getWriteableName().equals("ubi")) {
        Object parameters = call(ext, "getParams");
        return new Search.QueryLog(
            (String) call(parameters, "getClientId"),
            (Map<String, String>) call(parameters, "getQueryAttributes"));
      }
    }
    return null;
  }

  private static Object call(Object target, String getter) {
    try {
      return target.getClass().getMethod(getter).invoke(target);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("this version of the UBI plugin can't be read", e);
    }
  }
}
