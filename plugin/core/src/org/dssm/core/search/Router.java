package org.dssm.core.search;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.dssm.core.Skip;
import org.dssm.core.deployment.Deployment;
import org.dssm.core.deployment.Deployments;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.experiment.Experiment;
import org.dssm.core.model.Model;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.QueryText;
import org.dssm.core.query.RequestShape;

/** On the coordinator: decides how a search is ranked, by its own options, or its client's arm. */
public final class Router {
  private final NodeServices node;
  private final Reranker reranker;

  public Router(NodeServices node) {
    this.node = node;
    reranker = new Reranker(node);
  }

  /**
   * Has a search reranked, or counts why it isn't. Never throws.
   *
   * @param searched the indexes of this cluster that it reaches
   * @param defaults fill the gaps in its own options, before those of each index's deployment do
   * @return its part in an experiment, or null
   */
  public Enrolment route(Search search, List<IndexId> searched, RerankOptions defaults) {
    long start = System.nanoTime();
    try {
      Skip.NO_WORDS.when(!search.hasBody());
      RerankOptions asked = search.options().over(defaults);
      Skip.SWITCHED_OFF.when(Boolean.FALSE.equals(asked.enabled()));
      // Reranking one cluster's part would bury the hits of the others.
      Skip.REMOTE_INDEX.when(search.isCrossCluster());
      Map<String, RerankOptions> indexes = optionsByIndex(search, searched, asked);
      Experiment experiment = firstExperiment(indexes.values());
      if (experiment != null && asked.model() == null && asked.weight() == null) {
        return enrol(search, asked, indexes, experiment);
      }
      reranker.rerank(search, indexes, Skip.NOT_ENABLED);
    } catch (Skip.Signal skip) {
      node.stats().skip(skip.reason);
    } catch (IOException | RuntimeException e) {
      failed(e);
    } finally {
      node.stats().planNanos.add(System.nanoTime() - start);
    }
    return null;
  }

  /** Whether a search that has found nothing is to be run again, widened. Never throws. */
  public boolean canRescue(Search search, List<IndexId> searched) {
    try {
      Set<RerankOptions> distinct =
          new HashSet<>(optionsByIndex(search, searched, search.options()).values());
      RerankOptions options = distinct.iterator().next();
      boolean wanted =
          Boolean.TRUE.equals(options.rescue()) && !Boolean.FALSE.equals(options.enabled());
      if (!wanted || distinct.size() > 1 || !RequestShape.allowsWidening(search)) {
        return false;
      }
      String id = anyLoadedModel(options);
      Model model = id == null ? null : node.models().get(id);
      if (model == null) {
        return false;
      }
      QueryText text = QueryText.find(search.query(), model.fields(), options.placeOf(id));
      return Reranker.widenFirst(
          new ArrayList<>(search.lists()),
          model,
          options.placeOf(id),
          text,
          (clause, fields) -> clause);
    } catch (Skip.Signal noText) {
      return false;
    } catch (IOException | RuntimeException e) {
      node.stats().rescueErrors.increment();
      return false;
    }
  }

  /** One of the loaded models that may serve a search with these options, or null. */
  private String anyLoadedModel(RerankOptions options) {
    List<String> ids = new ArrayList<>();
    ids.add(options.model());
    if (options.experiment() != null) {
      options.experiment().arms().forEach(arm -> ids.add(arm.model()));
    }
    ids.removeIf(Objects::isNull);
    return ids.stream().filter(id -> node.models().get(id) != null).findFirst().orElse(null);
  }

  /** Counts and logs a search that an error has left in BM25's order. */
  public void failed(Exception cause) {
    reranker.failed(cause);
  }

  private Map<String, RerankOptions> optionsByIndex(
      Search search, List<IndexId> searched, RerankOptions asked) {
    Deployments deployments = node.deployments();
    Map<String, RerankOptions> indexes = new LinkedHashMap<>();
    List<String> targets = search.targets();
    for (IndexId index : searched) {
      Deployments.Route route = deployments.route(index, targets);
      Deployment deployment = route.deployment();
      indexes.put(
          index.name(),
          deployment == null ? asked : deployment.optionsFor(asked, route.aliasFilter()));
    }
    return indexes;
  }

  private static Experiment firstExperiment(Collection<RerankOptions> indexes) {
    for (RerankOptions options : indexes) {
      if (options.experiment() != null) {
        return options.experiment();
      }
    }
    return null;
  }

  /**
   * A search that an arm can't rerank still belongs to that arm, as its user does. One with no arm
   * is served by the control.
   */
  private Enrolment enrol(
      Search search, RerankOptions asked, Map<String, RerankOptions> indexes, Experiment experiment)
      throws IOException {
    Search.QueryLog queryLog = search.queryLog();
    String client = clientId(asked, queryLog);
    Experiment.Arm arm = null;
    Interleaving interleaving = null;
    if (asked.arm() != null) {
      arm = experiment.named(asked.arm());
    } else if (client != null && !experiment.interleaved()) {
      arm = experiment.assign(client);
    } else if (client != null && RequestShape.isPlainRanking(search)) {
      interleaving =
          new Interleaving(
              search, experiment, client, (copy, team) -> serve(copy, indexes, experiment, team));
    }
    serve(search, indexes, experiment, arm == null ? experiment.control() : arm);
    if (interleaving != null) {
      return new Enrolment(experiment.name(), Interleaving.ARM, queryLog, interleaving);
    }
    return arm == null ? null : new Enrolment(experiment.name(), arm.name(), queryLog, null);
  }

  /** Null if the search gives none, or a blank one. */
  private static String clientId(RerankOptions asked, Search.QueryLog queryLog) {
    String id = asked.clientId();
    if (id == null && queryLog != null) {
      id = queryLog.clientId();
    }
    return id == null || id.isBlank() ? null : id;
  }

  private void serve(
      Search search,
      Map<String, RerankOptions> indexes,
      Experiment experiment,
      Experiment.Arm arm) {
    Map<String, RerankOptions> served = new LinkedHashMap<>(indexes);
    served.replaceAll((index, own) -> experiment.equals(own.experiment()) ? own.in(arm) : own);
    reranker.rerank(search, served, Skip.BM25_ARM);
  }
}
