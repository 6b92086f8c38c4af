package org.dssm.core.model;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * The query's side of each signal, which is worked out once and sent to the shards. The twin of
 * scoring/query.py.
 *
 * @param probes what its coverage is read by. Empty if the model's vectors have no signatures
 * @param minCosine how near its neighbours are, at least
 * @param baseScore what a document that expansion adds starts from
 */
public record EncodedQuery(
    float[] vector, int[] probes, List<Clicked> clicked, float minCosine, float baseScore) {
  public static final EncodedQuery NONE =
      new EncodedQuery(new float[0], new int[0], List.of(), 1, 0);

  /** A document that was chosen for the query. */
  public record Clicked(String id, int key, float signal) {
    public Clicked(String id, float signal) {
      this(id, StoredVector.keyOf(id), signal);
    }
  }

  /** For expansion: these documents are added too. If they come {@code alone}, no others are. */
  public EncodedQuery adding(List<String> ids, boolean alone) {
    List<Clicked> added = new ArrayList<>(alone ? List.of() : clicked);
    ids.forEach(id -> added.add(new Clicked(id, 0)));
    return new EncodedQuery(
        vector, probes, added, alone ? Float.POSITIVE_INFINITY : minCosine, baseScore);
  }

  public boolean canHaveNeighbours() {
    return minCosine <= 1;
  }

  /** The click signal of the document with this key. */
  public float clicks(int key) {
    for (Clicked document : clicked) {
      if (document.key == key) {
        return document.signal;
      }
    }
    return 0;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof EncodedQuery that
        && Arrays.equals(vector, that.vector)
        && Arrays.equals(probes, that.probes)
        && clicked.equals(that.clicked)
        && minCosine == that.minCosine
        && baseScore == that.baseScore;
  }

  @Override
  public int hashCode() {
    return Objects.hash(Arrays.hashCode(vector), clicked);
  }
}
