package org.dssm.core.search;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;
import org.dssm.core.Skip;
import org.dssm.core.Traffic;
import org.dssm.core.clicks.Clicks;
import org.dssm.core.clicks.Keys;
import org.dssm.core.deployment.Overrides;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.deployment.TableVersion;
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.Model;
import org.dssm.core.node.NodeServices;
import org.dssm.core.query.Clause;
import org.dssm.core.query.Context;
import org.dssm.core.query.QueryText;
import org.dssm.core.query.RequestShape;
import org.dssm.core.query.Rules;
import org.dssm.core.query.TextPlace;
import org.dssm.core.query.Widening;

/** On the coordinator: encodes the query text, and adds the stages that the shards will run. */
record Reranker(NodeServices node) {

  /** The reasons that lie in the way a team's searches are written. */
  private static final Set<Skip> REMEDIABLE =
      Set.of(Skip.NO_WORDS, Skip.AMBIGUOUS_WORDS, Skip.TOO_DEEP, Skip.SORT, Skip.HYBRID);

  /** Has the search reranked and widened, as far as it can be. Never throws. */
  void rerank(Search search, Map<String, RerankOptions> indexes, Skip withNoModel) {
    try {
      EncodedQuery query = plan(search, indexes, withNoModel);
      count(search, indexes.values(), null);
      countTraffic(
          search, indexes.values(), traffic -> traffic.reranked(query.clicked().isEmpty()));
    } catch (Skip.Signal skip) {
      count(search, indexes.values(), skip.reason);
      countTraffic(search, indexes.values(), traffic -> traffic.skipped(skip.reason));
    } catch (IOException | RuntimeException e) {
      failed(e);
      countTraffic(search, indexes.values(), traffic -> traffic.skipped(Skip.ERROR));
    }
  }

  /** Counts on the node and, for {@code status}, in the groups that backends/outcomes.py reads. */
  private void count(Search search, Collection<RerankOptions> indexes, Skip skipped) {
    if (search.isRescue()) { // It is the second try of a search that has been counted.
      return;
    }
    if (skipped == null) {
      node.stats().reranked.increment();
    } else {
      node.stats().skip(skipped);
    }
    if ((skipped == null || REMEDIABLE.contains(skipped)) && search.options().model() == null) {
      String outcome = skipped == null ? "reranked" : skipped.label();
      indexes.stream()
          .map(RerankOptions::model)
          .filter(Objects::nonNull)
          .findFirst()
          .ifPresent(model -> search.countAs("dssm-" + model + "-" + outcome));
    }
  }

  /** A search that names a model is a tool's, such as {@code eval}, and no part of the traffic. */
  private void countTraffic(
      Search search, Collection<RerankOptions> indexes, Consumer<Traffic.Counts> count) {
    if (search.isRescue() || search.options().model() != null) {
      return;
    }
    for (RerankOptions options : indexes) {
      if (options.deployment() != null) {
        count.accept(node.stats().traffic.of(options.deployment(), options.model()));
        return;
      }
    }
  }

  void failed(Exception cause) {
    node.stats().skip(Skip.ERROR);
    node.stats().warn("a search could not be reranked, and kept BM25's order", cause);
  }

  /** A copy of the query whose text clause is replaced, or null if it has none to widen. */
  static Clause widened(
      Search search, Model model, TextPlace place, QueryText text, Widening.Widen widen)
      throws IOException {
    return new Widening(text.parts(), model.fields().get(0), place, widen).apply(search.query());
  }

  /** Returns the query as the first of the models has encoded it. */
  private EncodedQuery plan(Search search, Map<String, RerankOptions> indexes, Skip withNoModel)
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

    Skip obstacle = RequestShape.obstacle(search);
    // Clicked ids and neighbours are one model's, and mean nothing in another index.
    RerankOptions first = groups.keySet().iterator().next();
    boolean widens = groups.size() == 1 && plain.isEmpty() && widens(search, first, obstacle);
    if (obstacle != null && !widens) {
      throw obstacle.signal;
    }
    checkNodes();

    Model model = model(first);
    TextPlace place = first.placeOf(first.model());
    QueryText text = QueryText.of(search.query(), model.fields(), place, first.words());
    List<Scoring> scorings = new ArrayList<>();
    for (Map.Entry<RerankOptions, List<String>> group : groups.entrySet()) {
      scorings.add(scoring(search, group.getValue(), group.getKey(), text.text()));
    }
    boolean hasWeight = false;
    for (RerankOptions options : groups.keySet()) {
      hasWeight |= weightOf(options) > 0;
    }
    if (widens && (hasWeight || search.isRescue())) {
      widen(search, model, text, scorings.get(0), first);
    }
    if (obstacle != null) {
      throw obstacle.signal;
    }
    Skip.ZERO_WEIGHT.when(!hasWeight);
    if (!plain.isEmpty()) {
      scorings.add(Scoring.byBm25(plain));
    }
    // Before any change to the query, so that a skipped search stays as it came.
    Rules rules = Rules.of(search.query(), text);
    Skip.HYBRID.when(search.isHybrid() && (rules.exist() || !takesRescorer(search)));
    if (fixPlaces(search, groups, text)) {
      rules = Rules.of(search.query(), text);
    }
    addStage(search, rules, scorings, groups.keySet());
    return scorings.get(0).query();
  }

  /** Adds any overrides to the query, as rules. Returns whether there were some. */
  private static boolean fixPlaces(
      Search search, Map<RerankOptions, List<String>> groups, QueryText text) {
    // An override's scores would carry a document over the search's own threshold, or under it.
    if (search.isHybrid() || search.minScore() != null) {
      return false;
    }
    boolean hasOverrides = false;
    for (Map.Entry<RerankOptions, List<String>> group : groups.entrySet()) {
      Overrides.Fixed fixed = group.getKey().fixedFor(text.text());
      if (!fixed.equals(Overrides.Fixed.NONE)) {
        search.fixPlaces(group.getValue(), group.getKey().idField(), fixed);
        hasOverrides = true;
      }
    }
    return hasOverrides;
  }

  /**
   * A rescorer can't tell an index's boost from its hits' scores. And it has the shards collect
   * more hits, which would pass those that the team's own rescorer lowers.
   */
  private static boolean takesRescorer(Search search) {
    return RequestShape.takesRescorer(search)
        && !search.boostsIndexes()
        && search.rescorers().isEmpty();
  }

  /** A rescorer is quickest. It runs after the query, though, and so too late for many searches. */
  private void addStage(
      Search search, Rules rules, List<Scoring> scorings, Set<RerankOptions> groups)
      throws Skip.Signal {
    boolean everyMatch =
        groups.stream().allMatch(options -> Boolean.TRUE.equals(options.everyMatch()))
            && !search.isHybrid();
    // The request cache could keep, for good, a ranking from before the cache of vectors was warm.
    search.bypassRequestCache();
    if (everyMatch && !rules.exist()) {
      search.rerankInQuery(rules, scorings, Search.EVERY_MATCH);
    } else if (takesRescorer(search)) {
      search.rerankAfterQuery(rules, scorings, largestWindow(groups, search));
    } else {
      search.rerankInQuery(rules, scorings, largestWindow(groups, search));
    }
  }

  /** Only reranking can put added hits in their place among others that are ordered by score. */
  private static boolean widens(Search search, RerankOptions options, Skip obstacle)
      throws IOException {
    if (search.isRescue()) {
      return RequestShape.allowsWidening(search);
    }
    return (Boolean.TRUE.equals(options.expand()) || options.hasOverrides())
        && RequestShape.allowsWidening(search)
        && (obstacle == null || !RequestShape.ordersByScore(search));
  }

  private void widen(
      Search search, Model model, QueryText text, Scoring scoring, RerankOptions options)
      throws IOException {
    List<String> first = options.fixedFor(text.text()).first();
    boolean expands = Boolean.TRUE.equals(options.expand());
    boolean onlyFirst = !expands && !search.isRescue();
    if (onlyFirst && first.isEmpty()) {
      return;
    }
    EncodedQuery adding = onlyFirst ? scoring.query().withoutNeighbours() : scoring.query();
    Keys clicked = new Keys(scoring.clicks().idField(), onlyFirst ? List.of() : adding.wanted());
    List<Keys> chosen = List.of(clicked, new Keys(options.idField(), first));
    TextPlace place = options.placeOf(options.model());
    Widening.Widen widen =
        (clause, fields) -> {
          var spelling =
              search.isRescue() ? Additions.Spelling.of(text.text(), fields, model, place) : null;
          var additions = new Additions(scoring.vectors(), adding, chosen, spelling);
          return search.withAdditions(clause, additions);
        };
    Clause query = widened(search, model, place, text, widen);
    if (query != null) {
      search.bypassRequestCache();
      search.replaceQuery(query);
      node.stats().expanded.add(expands && !search.isRescue() ? 1 : 0);
    }
  }

  private Scoring scoring(Search search, List<String> indexes, RerankOptions options, String text)
      throws Skip.Signal, IOException {
    Model model = model(options);
    TableVersion table = options.tableOf(options.model());
    String version = table == null ? null : versionFor(search, options, table);
    Clicks clicks = loaded(node.models().clicks(version, options.model()));
    String context = options.context();
    if (context == null && table != null && table.contextField() != null) {
      context = Context.of(search.filters(options.aliasFilter()), table.contextField());
    }

    EncodedQuery query = model.encodeSearch(text, clicks, context);
    Skip.NO_FEATURES.when(query == null);
    return new Scoring(
        indexes,
        new Scoring.Vectors(options.model(), model.vectorField(), model.fields()),
        query,
        model.rule(),
        model.curve(text, query, weightOf(options)),
        new Scoring.ClickSource(version, clicks.idField(), context),
        options.pin(),
        options.bury());
  }

  private String versionFor(Search search, RerankOptions options, TableVersion serving) {
    Search.PointInTime point = search.pointInTime();
    return point == null
        ? serving.id()
        : node.pointsInTime().versionFor(point, options.deployment(), serving);
  }

  private float weightOf(RerankOptions options) throws Skip.Signal {
    return Objects.requireNonNullElse(options.weight(), model(options).weight());
  }

  private Model model(RerankOptions options) throws Skip.Signal {
    return loaded(node.models().get(options.model()));
  }

  private <T> T loaded(T orNull) throws Skip.Signal {
    if (orNull == null) {
      node.stats()
          .warn(
              "a model or its clicks are not loaded, so searches keep BM25's order; see GET"
                  + " _plugins/_dssm/stats",
              null);
      throw Skip.MODEL_NOT_READY.signal;
    }
    return orNull;
  }

  private int largestWindow(Collection<RerankOptions> groups, Search search) throws Skip.Signal {
    int largest = 0;
    for (RerankOptions options : groups) {
      largest = Math.max(largest, options.windowFor(model(options).window(), search.collapses()));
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
