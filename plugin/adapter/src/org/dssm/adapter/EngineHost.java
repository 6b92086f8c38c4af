package org.dssm.adapter;

import java.time.Duration;
import java.util.Map;
import java.util.function.BiFunction;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.Logger;
import org.dssm.core.Json;
import org.dssm.core.Log;
import org.dssm.core.deployment.ClusterView;
import org.dssm.core.deployment.Filter;
import org.dssm.core.node.Host;
import org.opensearch.cluster.node.DiscoveryNode;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.threadpool.ThreadPool;

/** A node, as the core sees it. */
record EngineHost(
    BiFunction<String, Duration, Map<String, Object>> modelDocuments,
    ClusterService service,
    ThreadPool threads,
    NamedXContentRegistry registry)
    implements Host, Log {
  private static final Logger LOGGER = LogManager.getLogger(DssmPlugin.class);

  @Override
  public String nodeName() {
    return service.localNode().getName();
  }

  @Override
  public ClusterView cluster() {
    return new EngineCluster(service.state().metadata());
  }

  @Override
  public boolean everyDataNodeHas(String attribute, String value) {
    for (DiscoveryNode member : service.state().nodes()) {
      if (Dialect.holdsShards(member) && !value.equals(member.getAttributes().get(attribute))) {
        return false;
      }
    }
    return true;
  }

  @Override
  public void schedule(Duration delay, Runnable task) {
    TimeValue wait = TimeValue.timeValueMillis(delay.toMillis());
    Dialect.schedule(threads, wait, () -> runAsNode(task));
  }

  private void runAsNode(Runnable task) {
    ThreadContext.StoredContext caller = threads.getThreadContext().stashContext();
    try (caller) {
      task.run();
    }
  }

  @Override
  public Map<String, Object> modelDocument(String id, Duration timeout) {
    return modelDocuments.apply(id, timeout);
  }

  @Override
  public Map<String, Object> parseJson(String object) {
    return XContentHelper.convertToMap(JsonXContent.jsonXContent, object, false);
  }

  @Override
  public Filter parseFilter(Json query) {
    return EngineFilter.parse(query, registry);
  }

  @Override
  public Log log() {
    return this;
  }

  @Override
  public void info(String message) {
    LOGGER.info(message);
  }

  @Override
  public void warn(String message, Exception cause) {
    LOGGER.warn(message, cause);
  }
}
