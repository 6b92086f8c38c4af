package org.dssm.core.model;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.regex.Pattern;

/**
 * The query's side of each signal, which is worked out once and sent to the shards. The twin of
 * scoring/query.py.
 *
 * @param probes what its coverage is read by. Empty if the model's vectors have no signatures
 * @param titleKey the key of a title with the same words
 * @param minCosine how near its neighbours are, at least
 * @param baseScore what a document that expansion adds starts from
 */
public record EncodedQuery(
    float[] vector,
    int[] probes,
    int titleKey,
    List<Clicked> clicked,
    float minCosine,
    float baseScore) {
  public static final EncodedQuery NONE =
      new EncodedQuery(new float[0], new int[0], 0, List.of(), 1, 0);

  /** Of a query's clicks. Users stray, so a document with fewer is not clearly wanted. */
  private static final double LEAST_SHARE = 0.05;

  private static final Pattern WITH_A_DIGIT = Pattern.compile("[!-~]*[0-9][!-~]*");
  private static final Pattern SEQUEL = Pattern.compile("[A-Za-z]+[0-9]");
  private static final int LONGEST_CODE = 64;

  /** Whether a query looks like a SKU or a part number. */
  public static boolean isCode(String text) {
    String token = text.trim();
    return token.length() <= LONGEST_CODE
        && WITH_A_DIGIT.matcher(token).matches()
        && !SEQUEL.matcher(token).matches();
  }

  /** A document that was chosen for the query. */
  public record Clicked(String id, int key, float signal) {
    public Clicked(String id, float signal) {
      this(id, StoredVector.keyOf(id), signal);
    }
  }

  /**
   * For expansion: these documents are added beside the clearly wanted ones. If they come {@code
   * alone}, no others are.
   */
  public EncodedQuery adding(List<String> ids, boolean alone) {
    List<Clicked> added = new ArrayList<>(alone ? List.of() : wanted());
    ids.forEach(id -> added.add(new Clicked(id, 0)));
    return new EncodedQuery(
        vector, probes, titleKey, added, alone ? Float.POSITIVE_INFINITY : minCosine, baseScore);
  }

  /** A signal is the root of a document's clicks. */
  private List<Clicked> wanted() {
    double total = clicked.stream().mapToDouble(one -> one.signal * one.signal).sum();
    return clicked.stream().filter(one -> one.signal * one.signal >= LEAST_SHARE * total).toList();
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
        && titleKey == that.titleKey
        && clicked.equals(that.clicked)
        && minCosine == that.minCosine
        && baseScore == that.baseScore;
  }

  @Override
  public int hashCode() {
    return Objects.hash(Arrays.hashCode(vector), clicked);
  }
}
