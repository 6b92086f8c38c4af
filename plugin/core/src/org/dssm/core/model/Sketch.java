package org.dssm.core.model;

import java.util.Arrays;

/**
 * Rules out most documents as a query's neighbours, for about a nanosecond each.
 *
 * <p>A document's sketch is the signs of its first 128 dimensions, in two longs. Near vectors
 * mostly agree in sign, and most surely where the query's own value is large. So a document passes
 * if it seldom disagrees in the larger half of the query's dimensions.
 *
 * @param maxDisagreements half of the documents at just the least cosine pass, and nearly all that
 *     are well above it
 */
public record Sketch(
    long lowSigns, long highSigns, long lowMask, long highMask, int maxDisagreements) {
  /** How many longs a document's sketch takes. */
  public static final int LONGS = 2;

  private static final int DIMENSIONS = LONGS * Long.SIZE;

  /** The test for the documents whose cosine with a unit vector is at least {@code minCosine}. */
  public static Sketch of(float[] query, float minCosine) {
    int dimensions = Math.min(query.length, DIMENSIONS);
    double[] sizes = new double[dimensions];
    Arrays.setAll(sizes, i -> Math.abs(query[i]));
    Arrays.sort(sizes);
    double median = sizes[dimensions / 2];
    // Such a document is minCosine times the query, plus noise of this size in each dimension.
    double noise = Math.sqrt(Math.max(1 - minCosine * minCosine, 1e-6) / query.length);
    long[] signs = new long[LONGS];
    long[] mask = new long[LONGS];
    double expected = 0;
    for (int i = 0; i < dimensions; i++) {
      if (query[i] < 0) {
        signs[i / Long.SIZE] |= 1L << i;
      }
      if (Math.abs(query[i]) >= median) {
        mask[i / Long.SIZE] |= 1L << i;
        expected += normalTail(minCosine * Math.abs(query[i]) / noise);
      }
    }
    return new Sketch(signs[0], signs[1], mask[0], mask[1], (int) Math.ceil(expected));
  }

  /** Puts the sketch of a vector at its document's place among {@code sketches}. */
  public static void write(StoredVector vector, int dimensions, long[] sketches, int doc) {
    if (vector.holds(dimensions)) {
      for (int i = 0; i < Math.min(dimensions, DIMENSIONS); i++) {
        sketches[LONGS * doc + i / Long.SIZE] |= (long) (vector.value(i) >>> 31) << i;
      }
    }
  }

  /** The first document in {@code [from, end)} that passes, or else {@code end}. */
  public int next(long[] sketches, int from, int end) {
    for (int doc = from; doc < end; doc++) {
      int low = Long.bitCount((sketches[LONGS * doc] ^ lowSigns) & lowMask);
      int high = Long.bitCount((sketches[LONGS * doc + 1] ^ highSigns) & highMask);
      if (low + high <= maxDisagreements) {
        return doc;
      }
    }
    return end;
  }

  /** The chance that a standard normal value exceeds {@code x}, to within 0.01. */
  private static double normalTail(double x) {
    return 1 / (1 + Math.exp(1.702 * x));
  }
}
