package org.dssm.adapter;

import java.util.function.Consumer;
import org.opensearch.action.support.ContextPreservingActionListener;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.action.ActionListener;
import org.opensearch.search.builder.SearchSourceBuilder;

/**
 * Knows the searches that the engine runs as part of another: for the inner hits of collapsed ones,
 * or for a retriever. They belong to their outer search, reranked or not, and are left as they are.
 */
record InnerSearches(ThreadContext threads) {
  /** Whatever a search leads to inherits its headers. No client can send this one. */
  private static final String HEADER = "dssm_outer_search";

  boolean isRunningOne() {
    return threads.getHeader(HEADER) != null;
  }

  /** Starts a search in such a way that any inner ones are known. */
  <T> void start(
      SearchSourceBuilder source, ActionListener<T> listener, Consumer<ActionListener<T>> search) {
    if (source == null || !(hasInnerHits(source) || Dialect.hasSubSearches(source))) {
      search.accept(listener);
      return;
    }
    ActionListener<T> unmarked =
        ContextPreservingActionListener.wrapPreservingContext(listener, threads);
    ThreadContext.StoredContext before = threads.newRestorableContext(true).get();
    try (before) {
      threads.putHeader(HEADER, "true");
      search.accept(unmarked);
    }
  }

  private static boolean hasInnerHits(SearchSourceBuilder source) {
    return source.collapse() != null && !source.collapse().getInnerHits().isEmpty();
  }
}
