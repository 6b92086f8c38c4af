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

  /** Replaces the text clause of the first list that has one to widen. Returns whether any has. */
  static boolean widenFirst(
      List<Clause> lists, Model model, TextPlace place, QueryText text, Widening.Widen widen)
      throws IOException {
    Widening widening = new Widening(text.parts(), model.fields().get(0), place, widen);
    for (int i = 0; i < lists.size(); i++) {
      Clause widened = widening.apply(lists.get(i));
      if (widened != null) {
        lists.set(i, widened);
        return true;
      }
    }
    return false;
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
    List<Clause> lists = new ArrayList<>(search.lists());
    boolean isWidened =
        widens
            && (hasWeight || search.isRescue())
            && widen(search, lists, model, text, scorings.get(0), first);
    if (obstacle != null || !hasWeight) {
      if (isWidened) {
        change(search, lists);
      }
      throw (obstacle == null ? Skip.ZERO_WEIGHT : obstacle).signal;
    }
    if (!plain.isEmpty()) {
      scorings.add(Scoring.byBm25(plain));
    }
    if (search.isHybrid()) {
      rerankTextLists(search, lists, text, scorings, groups.keySet());
    } else {
      rerankQuery(
          search,
          withOverrides(search, lists.get(0), groups, text),
          text,
          scorings,
          groups.keySet());
    }
    return scorings.get(0).query();
  }

  /** A rescorer would see every list, or only their sum, so each is reranked in its own query. */
  private void rerankTextLists(
      Search search,
      List<Clause> lists,
      QueryText text,
      List<Scoring> scorings,
      Set<RerankOptions> groups)
      throws Skip.Signal, IOException {
    boolean hasTextList = false;
    for (int i = 0; i < lists.size(); i++) {
      Clause list = lists.get(i);
      if (lists.size() == 1 || Rules.seeksText(list, text)) {
        Rules rules = Rules.of(list, text);
        lists.set(i, search.rerankedInQuery(list, rules, scorings, window(search, rules, groups)));
        hasTextList = true;
      }
    }
    Skip.NO_WORDS.when(!hasTextList);
    change(search, lists);
  }

  /** A rescorer is quickest. It runs after the query, though, and so too late for many searches. */
  private void rerankQuery(
      Search search,
      Clause query,
      QueryText text,
      List<Scoring> scorings,
      Set<RerankOptions> groups)
      throws Skip.Signal, IOException {
    Rules rules = Rules.of(query, text);
    int window = window(search, rules, groups);
    if (window != Search.EVERY_MATCH && takesRescorer(search)) {
      search.rerankAfterQuery(rules, scorings, window);
      change(search, List.of(query));
    } else {
      change(search, List.of(search.rerankedInQuery(query, rules, scorings, window)));
    }
  }

  private static void change(Search search, List<Clause> lists) throws IOException {
    // The request cache could keep, for good, a ranking from before the cache of vectors was warm.
    search.bypassRequestCache();
    search.replaceLists(lists);
  }

  /** Adds any overrides to a query, as rules. */
  private static Clause withOverrides(
      Search search, Clause query, Map<RerankOptions, List<String>> groups, QueryText text)
      throws IOException {
    Clause ruled = query;
    for (Map.Entry<RerankOptions, List<String>> group : groups.entrySet()) {
      Overrides.Fixed fixed = overrides(search, group.getKey(), text);
      if (!fixed.equals(Overrides.Fixed.NONE)) {
        ruled = search.withPlacesFixed(ruled, group.getValue(), group.getKey().idField(), fixed);
      }
    }
    return ruled;
  }

  /**
   * An override's scores would carry a document over the search's own threshold, or under it. In a
   * hybrid search they would flatten the rest of the text's list, and still fix no place.
   */
  private static Overrides.Fixed overrides(Search search, RerankOptions options, QueryText text)
      throws IOException {
    boolean canFixPlaces = search.minScore() == null && !search.isHybrid();
    return canFixPlaces ? options.fixedFor(text.text()) : Overrides.Fixed.NONE;
  }

  /**
   * A rescorer can't tell an index's boost from its hits' scores. And it has the shards collect
   * more hits, which would pass those that the team's own rescorer lowers.
   */
  private static boolean takesRescorer(Search search) throws IOException {
    return RequestShape.takesRescorer(search)
        && !search.boostsIndexes()
        && search.rescorers().isEmpty();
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

  /** Returns whether one of the lists was widened. */
  private boolean widen(
      Search search,
      List<Clause> lists,
      Model model,
      QueryText text,
      Scoring scoring,
      RerankOptions options)
      throws IOException {
    List<String> first = overrides(search, options, text).first();
    boolean expands = Boolean.TRUE.equals(options.expand());
    boolean onlyFirst = !expands && !search.isRescue();
    if (onlyFirst && first.isEmpty()) {
      return false;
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
    boolean isWidened = widenFirst(lists, model, place, text, widen);
    node.stats().expanded.add(isWidened && expands && !search.isRescue() ? 1 : 0);
    return isWidened;
  }

  private Scoring scoring(Search search, List<String> indexes, RerankOptions options, String text)
      throws Skip.Signal, IOException {
    Model model = model(options);
    TableVersion table = options.tableOf(options.model());
    String version = table == null ? null : versionFor(search, options, table);
    Clicks clicks = loaded(node.models().clicks(version, options.model()));
    String context = contextOf(search, options, table);
    EncodedQuery query =
        node.queries()
            .encoded(
                options.model(),
                version,
                context,
                text,
                () -> model.encodeSearch(text, clicks, context));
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

  private static String contextOf(Search search, RerankOptions options, TableVersion table)
      throws IOException {
    boolean isInFilter = options.context() == null && table != null && table.contextField() != null;
    return isInFilter
        ? Context.of(search.filters(options.aliasFilter()), table.contextField())
        : options.context();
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

  private int window(Search search, Rules rules, Set<RerankOptions> groups) throws Skip.Signal {
    if (!rules.exist() && groups.stream().allMatch(one -> Boolean.TRUE.equals(one.everyMatch()))) {
      return Search.EVERY_MATCH;
    }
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
