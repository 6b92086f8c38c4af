package org.dssm.plugin;

import java.util.Map;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;

/** A request's {@code ext.ubi}. Its class is another plugin's, so only reflection can reach it. */
record Ubi(String clientId, Map<String, String> loggedAttributes) {
  /** Null if the request has none. */
  @SuppressWarnings("unchecked")
  static Ubi of(SearchSourceBuilder source) throws ReflectiveOperationException {
    for (SearchExtBuilder ext : source.ext()) {
      if (ext.getWriteableName().equals("ubi")) {
        Object parameters = call(ext, "getParams");
        return new Ubi(
            (String) call(parameters, "getClientId"),
            (Map<String, String>) call(parameters, "getQueryAttributes"));
      }
    }
    return null;
  }

  private static Object call(Object target, String getter) throws ReflectiveOperationException {
    return target.getClass().getMethod(getter).invoke(target);
  }
}
