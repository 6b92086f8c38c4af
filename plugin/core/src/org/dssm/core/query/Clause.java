package org.dssm.core.query;

import java.io.IOException;
import java.util.Collection;
import java.util.List;
import java.util.Set;

/**
 * One clause of a query, as the engine has parsed it. Its parts are read only when asked for. A
 * {@code wrapper} is read as the clause that it encodes. The twin of query/clause.py.
 */
public interface Clause {
  /** The kind of clause that expansion puts into a query. */
  String ADDED = "dssm_added";

  /** The kinds of clause that seek a part of one word, or one like it. */
  Set<String> PATTERNS = Set.of("prefix", "wildcard", "fuzzy");

  /** What a clause seeks, as it is written, and in which fields. With none, it looks in all. */
  record Text(Object value, Collection<String> fields) {}

  /**
   * Its name in the query language, such as {@code bool}. A {@code has_child} or a {@code
   * has_parent} is of the kind {@code nested}, since what it wraps runs on other documents too.
   */
  String kind();

  /** What it multiplies its score by. */
  float boost();

  /** Its {@code must} clauses, if it is a {@code bool}. */
  List<Clause> must() throws IOException;

  /** Its {@code filter} clauses, if it is a {@code bool}. */
  List<Clause> filters() throws IOException;

  /** Its {@code must_not} clauses, if it is a {@code bool}. */
  List<Clause> exclusions() throws IOException;

  /**
   * The other clauses in it that score: the {@code should} of a {@code bool}, or what another
   * compound clause holds.
   */
  List<Clause> otherScoring() throws IOException;

  /** Whether it changes the scores of the clause that it wraps. */
  boolean hasFunctions();

  /** Whether all that it does to a lone scoring clause's score is to multiply it. */
  boolean onlyMultiplies();

  /** Whether it drops the documents that score too little. */
  boolean hasMinScore();

  /** As a {@code bool} gives it, or null. */
  String minimumShouldMatch();

  /** Null unless it is a full-text clause, or one of {@link #PATTERNS}. */
  Text text();

  /** What its query string holds. Null unless it has one. */
  List<QuerySyntax.Term> terms();

  /** Whether it seeks its words only side by side. */
  boolean isPhrase();

  /** The one value that it seeks. Null unless it is a {@code term}, a {@code match} or the like. */
  Text value();

  /** What it wraps, if it is a {@code constant_score}. */
  Clause constantFilter() throws IOException;

  /** A copy with other scoring clauses. Its filters and options all stay. */
  Clause withScoring(List<Clause> must, List<Clause> otherScoring);

  /** Matches what this does, and scores as a copy with other scoring clauses would. */
  Clause scoringBy(List<Clause> must, List<Clause> otherScoring);

  /** Joins some clauses as this one would, without its filters, functions or name. */
  Clause group(List<Clause> must, List<Clause> otherScoring, float boost);

  /** Joins documents as this {@code nested} clause does, and matches them by another clause. */
  Clause joining(Clause inner) throws IOException;

  /** Scores as this clause, and must match a filter too. */
  Clause filteredBy(Clause filter);
}
