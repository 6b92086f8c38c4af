package org.dssm.adapter;

import java.io.IOException;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.rest.BaseRestHandler;
import org.opensearch.rest.RestRequest;
import org.opensearch.transport.client.node.NodeClient;

/** Handles a route with the client of OpenSearch 3. */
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
