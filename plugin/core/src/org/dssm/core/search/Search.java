package org.dssm.core.search;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.dssm.core.deployment.Filter;
import org.dssm.core.deployment.Overrides;
import org.dssm.core.deployment.RerankOptions;
import org.dssm.core.query.Clause;
import org.dssm.core.query.Request;
import org.dssm.core.query.Rules;

/** One search on its coordinating node, which the core reads, and then has changed. */
public interface Search extends Request {
  /** The window of a search whose every match is reranked. */
  int EVERY_MATCH = Integer.MAX_VALUE;

  /** A hit in the engine's own form. */
  interface Hit {
    String id();

    /** Tells it from every other hit or, given the field that they collapse by, every group. */
    String key(String collapseField);

    float score();
  }

  /** The UBI plugin's record of a search. It logs whatever is added to {@code attributes}. */
  record QueryLog(String clientId, Map<String, String> attributes) {}

  /** If it has none, nothing else may be asked of it. */
  boolean hasBody();

  /** Those in its {@code ext.dssm}. */
  RerankOptions options();

  /** Whether it spans clusters, or is the part of such a search that another has sent here. */
  boolean isCrossCluster();

  /** Null unless it collapses. */
  String collapseField();

  /** The indexes, aliases and patterns that it names. */
  List<String> targets();

  /** All that its hits must match: its query, its post filter, and that of an alias unless null. */
  List<Clause> filters(Filter ofAlias) throws IOException;

  /** Null unless the search is being logged. */
  QueryLog queryLog();

  /** Whether it is the second try of a search that found nothing. */
  boolean isRescue();

  void bypassRequestCache();

  /** Puts it into a group of the index's search stats. */
  void countAs(String group);

  /** A clause that matches what one of its own does, and the additions too. */
  Clause withAdditions(Clause clause, Additions additions) throws IOException;

  /** A query in which some documents of these indexes score most, and some 0. It matches alike. */
  Clause withPlacesFixed(Clause query, List<String> indexes, String idField, Overrides.Fixed fixed);

  /**
   * A query in which each shard reranks its best {@code window} hits, where a sort, a collapse or a
   * hybrid search sees the new scores. That takes a pre-query on the shard, unless {@code window}
   * is {@link #EVERY_MATCH}. It takes over the search's {@code min_score}.
   */
  Clause rerankedInQuery(Clause query, Rules rules, List<Scoring> scorings, int window);

  /** Has each shard rerank its best {@code window} hits, after the query. */
  void rerankAfterQuery(Rules rules, List<Scoring> scorings, int window);

  /** Puts these queries in the places of its {@link #lists}. */
  void replaceLists(List<Clause> lists) throws IOException;

  /** A copy that asks only for the best hits. Nothing logs it, or reranks it again. */
  Search firstHits(int count);

  /** Runs it as its caller. It fails if any shard does. */
  CompletableFuture<List<Hit>> run();
}
