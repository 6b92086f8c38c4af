package org.dssm.plugin;

import static org.dssm.plugin.RequestShape.skipIf;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import org.dssm.model.Experiment;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.cluster.ClusterState;
import org.opensearch.cluster.metadata.IndexNameExpressionResolver;
import org.opensearch.cluster.service.ClusterService;
import org.opensearch.core.index.Index;
import org.opensearch.index.IndexNotFoundException;

/** On the coordinator: decides how a search is ranked, by its own options, or its client's arm. */
record Router(
    ClusterService cluster,
    IndexNameExpressionResolver resolver,
    Deployments deployments,
    Reranker reranker,
    Interleaving interleaving,
    Stats stats) {

  /** Returns the search's part in an experiment, or null. Never throws. */
  Trial route(SearchRequest request, RerankOptions ofProcessor) {
    long start = System.nanoTime();
    try {
      skipIf(request.source() == null, Skip.NO_WORDS);
      RerankOptions asked = RerankExt.optionsOf(request.source()).over(ofProcessor);
      Map<String, RerankOptions> indexes = optionsByIndex(request, asked);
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
      stats.skip(skip.reason);
    } catch (IndexNotFoundException e) {
      stats.skip(Skip.NOT_ENABLED);
    } catch (ReflectiveOperationException | RuntimeException e) {
      reranker.failed(e);
    } finally {
      stats.planNanos.add(System.nanoTime() - start);
    }
    return null;
  }

  private Map<String, RerankOptions> optionsByIndex(SearchRequest request, RerankOptions asked)
      throws Skip.Signal {
    skipIf(Boolean.FALSE.equals(asked.enabled()), Skip.SWITCHED_OFF);
    skipIf(
        Arrays.stream(request.indices())
            .anyMatch(name -> name.indexOf(':') > 0 && !name.startsWith("<")),
        Skip.REMOTE_INDEX);
    ClusterState state = cluster.state();
    Map<String, RerankOptions> indexes = new LinkedHashMap<>();
    for (Index index : resolver.concreteIndices(state, request)) {
      indexes.put(
          index.getName(), asked.over(deployments.of(state.metadata().index(index), state)));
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
