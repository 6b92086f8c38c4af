package org.dssm.plugin;

import static org.dssm.plugin.RequestShape.skipIf;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import org.dssm.model.Experiment;
import org.opensearch.OpenSearchException;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.cluster.ClusterState;
import org.opensearch.cluster.metadata.IndexNameExpressionResolver;
import org.opensearch.core.index.Index;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.pipeline.PipelinedRequest;

/** On the coordinator: decides how a search is ranked, by its own options, or its client's arm. */
record Router(
    NodeServices node,
    IndexNameExpressionResolver resolver,
    Reranker reranker,
    Interleaving interleaving) {

  /** Those of this cluster. None if the engine is going to refuse their names. */
  Index[] localIndexes(SearchRequest request, ClusterState state) {
    String[] local =
        Arrays.stream(request.indices()).filter(name -> !isRemote(name)).toArray(String[]::new);
    if (local.length == 0 && request.indices().length > 0) {
      return Index.EMPTY_ARRAY;
    }
    try {
      return resolver.concreteIndices(state, request.indicesOptions(), true, local);
    } catch (OpenSearchException | IllegalArgumentException e) {
      return Index.EMPTY_ARRAY;
    }
  }

  /**
   * Whether it spans clusters, or is the part of such a search that another cluster has sent here.
   * Reranking one part would bury the hits of the others.
   */
  static boolean isCrossCluster(SearchRequest request) {
    if (Arrays.stream(request.indices()).anyMatch(Router::isRemote)) {
      return true;
    }
    if (request.remoteAddress() == null && !(request instanceof PipelinedRequest)) {
      return false;
    }
    // The engine shows whose part this is only in a request's description.
    SearchRequest bare = new SearchRequest(request).source(new SearchSourceBuilder());
    return !bare.toString().contains("localClusterAlias=null");
  }

  private static boolean isRemote(String name) {
    return name.indexOf(':') > 0 && !name.startsWith("<");
  }

  /** Returns the search's part in an experiment, or null. Never throws. */
  Trial route(SearchRequest request, Index[] searched, RerankOptions ofProcessor) {
    long start = System.nanoTime();
    try {
      skipIf(request.source() == null, Skip.NO_WORDS);
      RerankOptions asked = RerankExt.optionsOf(request.source()).over(ofProcessor);
      skipIf(Boolean.FALSE.equals(asked.enabled()), Skip.SWITCHED_OFF);
      skipIf(isCrossCluster(request), Skip.REMOTE_INDEX);
      Map<String, RerankOptions> indexes = optionsByIndex(searched, asked);
      Experiment experiment =
          indexes.values().stream()
              .map(RerankOptions::experiment)
              .filter(Objects::nonNull)
              .findFirst()
              .orElse(null);
      if (experiment != null && asked.model() == null && asked.weight() == null) {
        return enrol(request, asked, indexes, experiment);
      }
      reranker.rerank(request, indexes, Skip.NOT_ENABLED);
    } catch (Skip.Signal skip) {
      node.stats().skip(skip.reason);
    } catch (ReflectiveOperationException | RuntimeException e) {
      reranker.failed(e);
    } finally {
      node.stats().planNanos.add(System.nanoTime() - start);
    }
    return null;
  }

  private Map<String, RerankOptions> optionsByIndex(Index[] searched, RerankOptions asked) {
    Deployments deployments = node.deployments().in(node.cluster().state().metadata());
    Map<String, RerankOptions> indexes = new LinkedHashMap<>();
    for (Index index : searched) {
      Deployment deployment = deployments.of(index);
      indexes.put(index.getName(), deployment == null ? asked : asked.over(deployment.options()));
    }
    return indexes;
  }

  /** A search that an arm can't rerank still belongs to that arm, as its user does. */
  private Trial enrol(
      SearchRequest request,
      RerankOptions asked,
      Map<String, RerankOptions> indexes,
      Experiment experiment)
      throws ReflectiveOperationException {
    Ubi ubi = Ubi.of(request.source());
    String client = asked.clientId() == null && ubi != null ? ubi.clientId() : asked.clientId();
    boolean known = client != null && !client.isBlank();
    Experiment.Arm arm = null;
    Trial trial = null;
    if (asked.arm() != null) {
      arm = experiment.named(asked.arm());
    } else if (known && !experiment.interleaved()) {
      arm = experiment.assign(client);
    } else if (known && RequestShape.isPlainRanking(request)) {
      var draft =
          interleaving.start(
              request, experiment, client, (copy, team) -> serve(copy, indexes, experiment, team));
      trial = new Trial(experiment.name(), Interleaving.ARM, ubi, draft);
    }
    serve(request, indexes, experiment, arm == null ? experiment.control() : arm);
    return arm == null ? trial : new Trial(experiment.name(), arm.name(), ubi, null);
  }

  private void serve(
      SearchRequest request,
      Map<String, RerankOptions> indexes,
      Experiment experiment,
      Experiment.Arm arm) {
    Map<String, RerankOptions> served = new LinkedHashMap<>(indexes);
    served.replaceAll((index, own) -> experiment.equals(own.experiment()) ? own.in(arm) : own);
    reranker.rerank(request, served, Skip.BM25_ARM);
  }
}
