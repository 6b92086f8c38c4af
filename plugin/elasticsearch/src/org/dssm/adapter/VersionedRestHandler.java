package org.dssm.adapter;

import java.io.IOException;
import org.elasticsearch.client.internal.node.NodeClient;
import org.elasticsearch.common.util.concurrent.ThreadContext;
import org.elasticsearch.rest.BaseRestHandler;
import org.elasticsearch.rest.RestRequest;

/** Handles a route with the client of Elasticsearch. */
public abstract class VersionedRestHandler extends BaseRestHandler {
  VersionedRestHandler() {}

  protected abstract RestChannelConsumer prepare(
      RestRequest request, Actions actions, ThreadContext threads) throws IOException;

  @Override
  protected final RestChannelConsumer prepareRequest(RestRequest request, NodeClient client)
      throws IOException {
    return prepare(request, client::execute, client.threadPool().getThreadContext());
  }
}
