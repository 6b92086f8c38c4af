package org.dssm.opensearch;

import java.time.Duration;
import java.util.Map;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.Logger;
import org.dssm.core.Json;
import org.dssm.core.Log;
import org.dssm.core.deployment.ClusterView;
import org.dssm.core.deployment.Filter;
import org.dssm.core.node.Host;
import org.opensearch.action.get.GetAction;
import org.opensearch.action.get.GetRequest;
import org.opensearch.action.get.GetResponse;
import org.opensearch.action.support.PlainActionFuture;
import org.opensearch.cluster.node.DiscoveryNode;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.threadpool.ThreadPool;

/** An OpenSearch node, as the core sees it. */
record OpenSearchHost(
    Actions actions, ClusterService service, ThreadPool threads, NamedXContentRegistry registry)
    implements Host, Log {
  private static final Logger LOGGER = LogManager.getLogger(DssmPlugin.class);

  @Override
  public String nodeName() {
    return service.localNode().getName();
  }

  @Override
  public ClusterView cluster() {
    return new OpenSearchCluster(service.state().metadata());
  }

  @Override
  public boolean everyDataNodeHas(String attribute, String value) {
    for (DiscoveryNode member : service.state().nodes()) {
      boolean holdsShards = member.isDataNode() || member.isSearchNode();
      if (holdsShards && !value.equals(member.getAttributes().get(attribute))) {
        return false;
      }
    }
    return true;
  }

  @Override
  public void schedule(Duration delay, Runnable task) {
    TimeValue wait = TimeValue.timeValueMillis(delay.toMillis());
    threads.scheduleUnlessShuttingDown(wait, ThreadPool.Names.GENERIC, () -> runAsNode(task));
  }

  private void runAsNode(Runnable task) {
    ThreadContext.StoredContext caller = threads.getThreadContext().stashContext();
    try (caller) {
      task.run();
    }
  }

  @Override
  public Map<String, Object> document(String index, String id, Duration timeout) {
    PlainActionFuture<GetResponse> answer = PlainActionFuture.newFuture();
    actions.execute(GetAction.INSTANCE, new GetRequest(index, id), answer);
    GetResponse response = answer.actionGet(timeout.toMillis());
    return response.isExists() ? response.getSourceAsMap() : null;
  }

  @Override
  public Map<String, Object> parseJson(String object) {
    return XContentHelper.convertToMap(JsonXContent.jsonXContent, object, false);
  }

  @Override
  public Filter parseFilter(Json query) {
    return OpenSearchFilter.parse(query, registry);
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
