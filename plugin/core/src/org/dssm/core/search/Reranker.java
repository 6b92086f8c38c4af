package org.dssm.core.search;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.dssm.core.Skip;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.model.Model;
import org.dssm.core.model.ScoringRule;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.QueryText;
import org.dssm.core.query.RequestShape;

/** On the coordinator: encodes the query text, and adds the stage that the shards will run. */
record Reranker(NodeServices node) {

  /** Changes the search in one last step, or not at all. Never throws. */
  void rerank(Search search, Map<String, RerankOptions> indexes, Skip withNoModel) {
    try {
      plan(search, indexes, withNoModel);
      node.stats().reranked.increment();
    } catch (Skip.Signal skip) {
      node.stats().skip(skip.reason);
    } catch (IOException | RuntimeException e) {
      failed(e);
    }
  }

  void failed(Exception cause) {
    node.stats().skip(Skip.ERROR);
    node.stats().warn("a search could not be reranked, and kept BM25's order", cause);
  }

  private void plan(Search search, Map<String, RerankOptions> indexes, Skip withNoModel)
      throws Skip.Signal, IOException {
    Map<RerankOptions, List<String>> groups = new LinkedHashMap<>();
    List<String> plain = new ArrayList<>();
    for (Map.Entry<String, RerankOptions> index : indexes.entrySet()) {
      if (index.getValue().model() == null) {
        plain.add(index.getKey());
      } else {
        groups.computeIfAbsent(index.getValue(), options -> new ArrayList<>()).add(index.getKey());
      }
    }
    withNoModel.when(groups.isEmpty());

    boolean everyMatch =
        groups.keySet().stream().allMatch(options -> Boolean.TRUE.equals(options.everyMatch()))
            && RequestShape.allowsEveryMatch(search);
    RequestShape.check(search, everyMatch);
    checkNodes();

    List<Scoring> scorings = new ArrayList<>();
    for (Map.Entry<RerankOptions, List<String>> group : groups.entrySet()) {
      scorings.add(scoring(group.getValue(), group.getKey(), search));
    }
    Skip.ZERO_WEIGHT.when(scorings.stream().allMatch(scoring -> scoring.rule().weight() == 0));
    if (!plain.isEmpty()) {
      scorings.add(Scoring.constant(plain, 1));
    }

    // The request cache could keep, for good, a ranking that ran out of time to encode.
    search.bypassRequestCache();
    if (everyMatch) {
      search.rerankEveryMatch(Scoring.levelled(scorings));
    } else {
      search.rerankWindow(Scoring.levelled(scorings), largestWindow(groups.keySet()));
    }
  }

  private Scoring scoring(List<String> indexes, RerankOptions options, Search search)
      throws Skip.Signal, IOException {
    Model model = node.models().get(options.model());
    if (model == null) {
      node.stats()
          .warn(
              "a model is not loaded, so searches keep BM25's order; see GET _plugins/_dssm/stats",
              null);
      throw Skip.MODEL_NOT_READY.signal;
    }
    String text = options.words();
    if (text == null) {
      text = QueryText.find(search.query(), model.fields());
    }
    float[] query = model.encodeQuery(text);
    Skip.NO_FEATURES.when(query == null);
    float weight = Objects.requireNonNullElse(options.weight(), model.weight());
    return new Scoring(
        indexes,
        options.model(),
        model.vectorField(),
        model.fields(),
        query,
        new ScoringRule(weight, 1),
        model.neutral(),
        options.pin(),
        options.bury());
  }

  private static int largestWindow(Collection<RerankOptions> groups) {
    int largest = 0;
    for (RerankOptions options : groups) {
      int window = Objects.requireNonNullElse(options.window(), RerankOptions.DEFAULT_WINDOW);
      largest = Math.max(largest, window);
    }
    return largest;
  }

  /** A data node that can't read the plugin's part of a search would fail its shards. */
  private void checkNodes() throws Skip.Signal {
    if (!node.dataNodesShareFormat()) {
      node.stats()
          .warn(
              "a data node lacks this version of the plugin, so searches keep BM25's order", null);
      throw Skip.PLUGIN_MISSING.signal;
    }
  }
}
