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
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.Factor;
import org.dssm.core.model.Model;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.Clause;
import org.dssm.core.query.QueryText;
import org.dssm.core.query.RequestShape;
import org.dssm.core.query.Widening;

/** On the coordinator: encodes the query text, and adds the stages that the shards will run. */
record Reranker(NodeServices node) {

  /** Has the search reranked and widened, as far as it can be. Never throws. */
  void rerank(Search search, Map<String, RerankOptions> indexes, Skip withNoModel) {
    // A rescue is the second try of a search that has been counted.
    boolean counts = !search.isRescue();
    try {
      plan(search, indexes, withNoModel);
      node.stats().reranked.add(counts ? 1 : 0);
    } catch (Skip.Signal skip) {
      if (counts) {
        node.stats().skip(skip.reason);
      }
    } catch (IOException | RuntimeException e) {
      failed(e);
    }
  }

  void failed(Exception cause) {
    node.stats().skip(Skip.ERROR);
    node.stats().warn("a search could not be reranked, and kept BM25's order", cause);
  }

  /** A copy of the query whose text clause is replaced, or null if it has none to widen. */
  static Clause widened(Search search, Model model, Widening.Widen widen) throws IOException {
    try {
      String text = QueryText.find(search.query(), model.fields());
      return new Widening(text, model.fields().get(0), widen).apply(search.query());
    } catch (Skip.Signal noText) {
      return null;
    }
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
    Skip obstacle = RequestShape.obstacle(search, everyMatch);
    // Clicked ids and neighbours are one model's, and mean nothing in another index.
    RerankOptions first = groups.keySet().iterator().next();
    boolean widens = groups.size() == 1 && plain.isEmpty() && widens(search, first, obstacle);
    if (obstacle != null && !widens) {
      throw obstacle.signal;
    }
    checkNodes();

    List<Scoring> scorings = new ArrayList<>();
    for (Map.Entry<RerankOptions, List<String>> group : groups.entrySet()) {
      scorings.add(scoring(group.getValue(), group.getKey(), search));
    }
    boolean hasWeight = scorings.stream().anyMatch(scoring -> scoring.factor().weight() > 0);
    if (widens && (hasWeight || search.isRescue())) {
      widen(search, first, scorings.get(0));
    }
    if (obstacle != null) {
      throw obstacle.signal;
    }
    Skip.ZERO_WEIGHT.when(!hasWeight);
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

  /** Only reranking can put added hits in their place among others that are ordered by score. */
  private static boolean widens(Search search, RerankOptions options, Skip obstacle) {
    if (search.isRescue()) {
      return RequestShape.allowsWidening(search);
    }
    return Boolean.TRUE.equals(options.expand())
        && RequestShape.allowsWidening(search)
        && (obstacle == null || !RequestShape.ordersByScore(search));
  }

  private void widen(Search search, RerankOptions options, Scoring scoring)
      throws Skip.Signal, IOException {
    Model model = model(options);
    String text = queryText(search, options, model);
    Widening.Widen widen =
        (clause, fields) -> {
          var spelling = search.isRescue() ? Additions.Spelling.of(text, fields, model) : null;
          var additions = new Additions(scoring.vectors(), scoring.query(), spelling);
          return search.withAdditions(clause, additions);
        };
    Clause query = widened(search, model, widen);
    if (query != null) {
      search.bypassRequestCache();
      search.replaceQuery(query);
      node.stats().expanded.add(search.isRescue() ? 0 : 1);
    }
  }

  private Scoring scoring(List<String> indexes, RerankOptions options, Search search)
      throws Skip.Signal, IOException {
    Model model = model(options);
    EncodedQuery query = model.encodeSearch(queryText(search, options, model));
    Skip.NO_FEATURES.when(query == null);
    float weight = Objects.requireNonNullElse(options.weight(), model.weight());
    return new Scoring(
        indexes,
        new Scoring.Vectors(options.model(), model.vectorField(), model.fields()),
        query,
        model.rule(),
        new Factor(weight, 1),
        model.neutral(),
        options.pin(),
        options.bury());
  }

  private Model model(RerankOptions options) throws Skip.Signal {
    Model model = node.models().get(options.model());
    if (model == null) {
      node.stats()
          .warn(
              "a model is not loaded, so searches keep BM25's order; see GET _plugins/_dssm/stats",
              null);
      throw Skip.MODEL_NOT_READY.signal;
    }
    return model;
  }

  private static String queryText(Search search, RerankOptions options, Model model)
      throws Skip.Signal, IOException {
    return options.words() != null
        ? options.words()
        : QueryText.find(search.query(), model.fields());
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
