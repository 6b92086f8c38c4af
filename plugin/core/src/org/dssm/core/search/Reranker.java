package org.dssm.plugin;

import static org.dssm.plugin.RequestShape.skipIf;

import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.dssm.model.Mix;
import org.dssm.model.Model;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.cluster.ClusterState;
import org.opensearch.cluster.node.DiscoveryNode;
import org.opensearch.core.xcontent.NamedXContentRegistry;
import org.opensearch.search.builder.SearchSourceBuilder;

/** On the coordinator: encodes a search's words, and adds the stage that the shards will run. */
record Reranker(NamedXContentRegistry registry, NodeServices node) {

  /** Changes the request in one last step, or not at all. Never throws. */
  void rerank(SearchRequest request, Map<String, RerankOptions> indexes, Skip withNoModel) {
    try {
      plan(request, indexes, withNoModel);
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

  private void plan(SearchRequest request, Map<String, RerankOptions> indexes, Skip withNoModel)
      throws Skip.Signal, IOException {
    Map<RerankOptions, List<String>> groups = new LinkedHashMap<>();
    List<String> plain = new ArrayList<>();
    indexes.forEach(
        (index, options) ->
            (options.model() == null
                    ? plain
                    : groups.computeIfAbsent(options, key -> new ArrayList<>()))
                .add(index));
    skipIf(groups.isEmpty(), withNoModel);

    SearchSourceBuilder source = request.source();
    // A request's own rescorers must run first, and leave it no sort or collapse to get around.
    boolean everyMatch =
        groups.keySet().stream().allMatch(options -> Boolean.TRUE.equals(options.everyMatch()))
            && (source.rescores() == null || source.rescores().isEmpty());
    RequestShape.check(request, everyMatch);
    checkNodes(node.cluster().state());

    List<Scoring> scorings = new ArrayList<>();
    int window = 0;
    for (Map.Entry<RerankOptions, List<String>> group : groups.entrySet()) {
      scorings.add(scoring(group.getValue(), group.getKey(), source));
      window =
          Math.max(
              window,
              Objects.requireNonNullElse(group.getKey().window(), RerankOptions.DEFAULT_WINDOW));
    }
    skipIf(scorings.stream().allMatch(scoring -> scoring.mix().weight() == 0), Skip.ZERO_WEIGHT);
    if (!plain.isEmpty()) {
      scorings.add(Scoring.constant(plain, 1));
    }
    // The request cache could keep, for good, a ranking that ran out of time to encode.
    request.requestCache(false);
    if (everyMatch) {
      source.query(
          new EveryMatchFunction(levelled(scorings), node)
              .around(source.query(), source.minScore()));
    } else {
      source.addRescorer(
          new WindowRescorer(levelled(scorings), Boolean.TRUE.equals(source.explain()), node)
              .windowSize(window));
    }
  }

  private Scoring scoring(List<String> indexes, RerankOptions options, SearchSourceBuilder source)
      throws Skip.Signal, IOException {
    Model model = node.models().get(options.model());
    if (model == null) {
      node.stats()
          .warn(
              "a model is not loaded, so searches keep BM25's order; see GET _plugins/_dssm/stats",
              null);
      throw Skip.MODEL_NOT_READY.signal;
    }
    float[] query =
        model.encodeQuery(
            options.words() != null
                ? options.words()
                : QueryWords.find(source.query(), model.fields(), registry));
    skipIf(query == null, Skip.NO_FEATURES);
    Mix mix = new Mix(Objects.requireNonNullElse(options.weight(), model.weight()), 1);
    return new Scoring(
        indexes,
        options.model(),
        model.vectorField(),
        model.fields(),
        query,
        mix,
        model.neutral(),
        options.pin(),
        options.bury());
  }

  /**
   * Gives a neutral document the same factor in every index, or the largest weight would bury the
   * others' hits.
   */
  private static List<Scoring> levelled(List<Scoring> scorings) {
    float largest = scorings.stream().map(Scoring::neutralFactor).reduce(1f, Math::max);
    return scorings.stream().map(scoring -> scoring.scaledTo(largest)).toList();
  }

  /** A data node that can't read our part of a search would fail its shards. */
  private void checkNodes(ClusterState state) throws Skip.Signal {
    for (DiscoveryNode member : state.nodes()) {
      boolean holdsShards = member.isDataNode() || member.isSearchNode();
      if (holdsShards
          && !DssmPlugin.FORMAT.equals(member.getAttributes().get(DssmPlugin.FORMAT_ATTRIBUTE))) {
        node.stats()
            .warn(
                "a data node lacks this version of the plugin, so searches keep BM25's order",
                null);
        throw Skip.PLUGIN_MISSING.signal;
      }
    }
  }
}
