package org.dssm.core.model;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.dssm.core.clicks.Clicks.Clicked;

/**
 * The query's side of each signal, which is worked out once and sent to the shards. The twin of
 * scoring/query.py.
 *
 * @param probes what its coverage is read by
 * @param weights each trigram's share of that coverage
 * @param borrowed what was chosen for the logged queries that are most like it
 * @param minCosine how near its neighbours are, at least
 * @param baseScore what a document that expansion adds starts from
 */
public record EncodedQuery(
    float[] vector,
    int[] probes,
    float[] weights,
    Title.Keys titleKeys,
    List<Clicked> clicked,
    List<Clicked> borrowed,
    float minCosine,
    float baseScore) {
  public static final EncodedQuery NONE =
      new EncodedQuery(
          new float[0], new int[0], new float[0], new Title.Keys(0, 0), List.of(), List.of(), 1, 0);

  /** Of a query's clicks. Users stray, so a document with fewer is not clearly wanted. */
  private static final double LEAST_SHARE = 0.05;

  private static final int BYTES_OF_A_CLICK = 100;
  private static final double RARE = 0.8;
  private static final double LEAST_BORROWED = 0.28;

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

  /** Only a rare query borrows clicks, and a code is like no other. */
  static boolean borrows(String text, List<Clicked> clicked) {
    return (clicked.isEmpty() || clicked.get(0).signal() < RARE) && !isCode(text);
  }

  /** The same query, with no neighbours. */
  public EncodedQuery withoutNeighbours() {
    return new EncodedQuery(
        vector, probes, weights, titleKeys, clicked, borrowed, Float.POSITIVE_INFINITY, baseScore);
  }

  /** The same query, as it is in every context and under every click table. */
  public EncodedQuery withoutClicks() {
    return new EncodedQuery(
        vector, probes, weights, titleKeys, List.of(), List.of(), minCosine, baseScore);
  }

  /** About how much heap it takes. */
  public long bytes() {
    long numbers = vector.length + probes.length + weights.length;
    return Float.BYTES * numbers + (long) BYTES_OF_A_CLICK * (clicked.size() + borrowed.size());
  }

  /** The keys that expansion adds. A signal is the root of a document's clicks. */
  public List<String> wanted() {
    double total = clicked.stream().mapToDouble(one -> one.signal() * one.signal()).sum();
    return Stream.concat(
            clicked.stream().filter(one -> one.signal() * one.signal() >= LEAST_SHARE * total),
            borrowed.stream().filter(one -> one.signal() >= LEAST_BORROWED))
        .map(Clicked::key)
        .distinct()
        .toList();
  }

  public boolean canHaveNeighbours() {
    return minCosine <= 1;
  }

  /** The signal that the document whose key has this hash gets from a list. */
  static float signal(List<Clicked> documents, long key) {
    for (Clicked document : documents) {
      if (document.hash() == key) {
        return document.signal();
      }
    }
    return 0;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof EncodedQuery that
        && Arrays.equals(vector, that.vector)
        && Arrays.equals(probes, that.probes)
        && Arrays.equals(weights, that.weights)
        && titleKeys.equals(that.titleKeys)
        && clicked.equals(that.clicked)
        && borrowed.equals(that.borrowed)
        && minCosine == that.minCosine
        && baseScore == that.baseScore;
  }

  @Override
  public int hashCode() {
    return Objects.hash(
        Arrays.hashCode(probes), vector.length == 0 ? 0 : vector[0], clicked.size());
  }
}
