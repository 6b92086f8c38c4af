package org.dssm.adapter;

import java.util.Collection;
import java.util.function.Supplier;
import org.opensearch.cluster.metadata.IndexNameExpressionResolver;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.core.common.io.stream.NamedWriteableRegistry;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.env.Environment;
import org.opensearch.env.NodeEnvironment;
import org.opensearch.plugins.Plugin;
import org.opensearch.repositories.RepositoriesService;
import org.opensearch.script.ScriptService;
import org.opensearch.threadpool.ThreadPool;
import org.opensearch.transport.client.Client;
import org.opensearch.watcher.ResourceWatcherService;

/** Starts the plugin with the client of OpenSearch 3. */
public abstract class VersionedPlugin extends Plugin {
  VersionedPlugin() {}

  /** Returns the objects that the engine may inject. */
  abstract Collection<Object> start(
      Actions actions,
      ClusterService cluster,
      ThreadPool threads,
      NamedXContentRegistry registry,
      IndexNameExpressionResolver resolver);

  @Override
  public final Collection<Object> createComponents(
      Client client,
      ClusterService cluster,
      ThreadPool threads,
      ResourceWatcherService watcher,
      ScriptService scripts,
      NamedXContentRegistry registry,
      Environment environment,
      NodeEnvironment nodeEnvironment,
      NamedWriteableRegistry writeables,
      IndexNameExpressionResolver resolver,
      Supplier<RepositoriesService> repositories) {
    return start(client::execute, cluster, threads, registry, resolver);
  }
}
