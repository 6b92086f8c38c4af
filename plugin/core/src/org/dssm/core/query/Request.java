package org.dssm.core.query;

import java.io.IOException;
import java.time.Duration;
import java.util.List;

/** The parts of a search request that decide whether it can be reranked. */
public interface Request {
  /** The kind of query in which OpenSearch combines several lists of hits. */
  String HYBRID = "hybrid";

  /** One key of a sort. One that is {@code byStorage} is how a whole index is read in pages. */
  record SortKey(boolean byScore, boolean byStorage, boolean descending) {
    boolean isBestFirst() {
      return byScore && descending;
    }
  }

  /** An aggregation, and those inside it. Only a {@code top_hits} has a {@code sort}. */
  record Aggregation(boolean isTopHits, List<SortKey> sort, List<Aggregation> inner) {}

  /** {@code keepAlive} is 0 if the search gives none. */
  record PointInTime(String id, Duration keepAlive) {}

  /** Null if it has none. */
  Clause query() throws IOException;

  /** The rank of its first hit, counted from 0. */
  int from();

  /** How many hits it asks for, or the engine's default. */
  int size();

  List<SortKey> sort();

  List<Aggregation> aggregations();

  /** The name of each of its rescorers. */
  List<String> rescorers();

  /** The groups of the index's stats that count it. */
  default List<String> statsGroups() {
    return List.of();
  }

  boolean scrolls();

  /** Null if it has none. */
  PointInTime pointInTime();

  /** Whether it is one of the pages that {@code search_after} joins. */
  boolean searchesAfter();

  boolean collapses();

  /** Null if it has none. */
  Float minScore();

  boolean boostsIndexes();

  /** Whether the engine runs other searches for it and ranks by those, as a retriever may. */
  boolean hasSubSearches();

  /**
   * Whether the engine combines the scores of several lists of hits: those of a {@code hybrid}
   * query, or that of the query and that of a {@code knn} beside it.
   */
  boolean isHybrid() throws IOException;

  /** The query of each list that may be the text's: those in a {@code hybrid}, or else its own. */
  default List<Clause> lists() throws IOException {
    Clause query = query();
    return query.kind().equals(HYBRID) ? query.otherScoring() : List.of(query);
  }

  /** False with {@code stored_fields: _none_}. */
  boolean returnsIds();
}
