package org.dssm.core.query;

import java.io.IOException;
import java.util.Collection;
import java.util.List;

/** One clause of a query, as the engine has parsed it. Its parts are read only when asked for. */
public interface Clause {
  /** How the value of a full-text clause is written. */
  enum Syntax {
    PLAIN,
    SIMPLE_QUERY_STRING,
    QUERY_STRING
  }

  /** What a full-text clause looks for, and in which fields. With none, it looks in all. */
  record Text(Object value, Syntax syntax, Collection<String> fields) {}

  /** A function's kind, and the id or source of its script. That is empty if it has none. */
  record ScoreFunction(String name, String script) {}

  /** The {@code must} clauses, if this is a {@code bool}. */
  List<Clause> must();

  /**
   * The other clauses inside this one that score: the {@code should} of a {@code bool}, the queries
   * of a {@code dis_max}, or the query that a clause such as {@code function_score} wraps.
   */
  List<Clause> otherScoring() throws IOException;

  /** A copy with other scoring clauses, as many of each kind as this one has. */
  Clause withScoring(List<Clause> must, List<Clause> otherScoring);

  /** Whether the query that it wraps runs on nested documents. */
  boolean isNested();

  /** Whether it drops the documents that score too little. */
  boolean hasMinScore();

  /** Null unless this is a full-text clause. */
  Text text();

  /** Its functions, if this is a {@code function_score}. */
  List<ScoreFunction> scoreFunctions();
}
