package org.dssm.core.clicks;

import java.util.List;

/** The clicks that a model ranks by. A {@code context} may be null. */
public interface Clicks {
  /** A document that was chosen for a query, with its signal up to 1. */
  record Clicked(String key, long hash, float signal) {
    Clicked(String key, float signal) {
      this(key, Hashes.ofDocument(key), signal);
    }
  }

  /** Places the clicks of the document with a key's hash between 0 and 1. */
  interface Popularity {
    Popularity NONE = document -> 0;

    float of(long document);
  }

  /** The field that holds a document's key, or null if that is its {@code _id}. */
  String idField();

  /** The documents that were chosen for the query with this hash, best first. */
  List<Clicked> clicked(long query, String context);

  /** The same for the other logged queries that are most like it. */
  default List<Clicked> borrowed(long query, int[] probes, String context) {
    return List.of();
  }

  Popularity popularity(String context);
}
