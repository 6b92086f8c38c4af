package org.dssm.opensearch;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.opensearch.action.ActionRequest;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.tasks.TaskId;
import org.opensearch.tasks.Task;

/**
 * Knows the searches by which the engine fetches the inner hits of collapsed ones. They have their
 * outer search's query, reranked or not, and must be left as they are.
 */
final class InnerSearches {
  /** The tasks that have such searches under them now. */
  private final Set<TaskId> parents = ConcurrentHashMap.newKeySet();

  boolean includes(ActionRequest request) {
    return request.getParentTask().isSet() && parents.contains(request.getParentTask());
  }

  /** Watches a task until it ends, if it may start any. They run as a multi-search under it. */
  <T> ActionListener<T> watching(
      Task task, String localNode, ActionRequest request, ActionListener<T> listener) {
    if (!hasInnerHits(request) && !includes(request)) {
      return listener;
    }
    TaskId id = new TaskId(localNode, task.getId());
    parents.add(id);
    return ActionListener.runBefore(listener, () -> parents.remove(id));
  }

  private static boolean hasInnerHits(ActionRequest request) {
    return request instanceof SearchRequest search
        && search.source() != null
        && search.source().collapse() != null
        && !search.source().collapse().getInnerHits().isEmpty();
  }
}
