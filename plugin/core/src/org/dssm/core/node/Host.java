package org.dssm.core.node;

import java.time.Duration;
import java.util.Map;
import org.dssm.core.Json;
import org.dssm.core.Log;
import org.dssm.core.deployment.ClusterView;
import org.dssm.core.deployment.Filter;

/** What the plugin needs from the node that it runs in. */
public interface Host {
  String nodeName();

  Log log();

  /** The cluster's metadata as it is now. */
  ClusterView cluster();

  /** Whether every node that can hold shards has this value of a node attribute. */
  boolean everyDataNodeHas(String attribute, String value);

  /**
   * Runs a task that may block, in the background, unless the node is shutting down. The task acts
   * as the node itself, whoever's request led to it.
   */
  void schedule(Duration delay, Runnable task);

  /** The source of a document of {@link ModelIndex#INDEX}, or null if there is none. Blocks. */
  Map<String, Object> modelDocument(String id, Duration timeout);

  Map<String, Object> parseJson(String object);

  /** Reads a pin or bury filter, and throws if the engine can't. */
  Filter parseFilter(Json query);
}
