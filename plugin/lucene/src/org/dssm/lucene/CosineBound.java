package org.dssm.lucene;

import org.apache.lucene.util.VectorUtil;
import org.dssm.core.model.StoredVector;

/**
 * Says how large a vector's cosine with a query can be, in a fraction of the time that the cosine
 * takes. It rounds the query to bytes, which Lucene multiplies many at a time. For one thread.
 */
final class CosineBound {
  private static final float ROUNDING_OF_SUMS = 1e-4f;

  private final byte[] rounded;
  private final byte[] values;
  private final float step;

  /** The length of what rounding has lost, which no unit vector can make more of. */
  private final float error;

  CosineBound(float[] query) {
    float largest = Float.MIN_NORMAL;
    for (float value : query) {
      largest = Math.max(largest, Math.abs(value));
    }
    step = largest / Byte.MAX_VALUE;
    rounded = new byte[query.length];
    values = new byte[query.length];
    double squares = 0;
    for (int i = 0; i < query.length; i++) {
      rounded[i] = (byte) Math.round(query[i] / step);
      double lost = query[i] - step * rounded[i];
      squares += lost * lost;
    }
    error = (float) Math.sqrt(squares) + ROUNDING_OF_SUMS;
  }

  /** NaN if there is no cosine. */
  float of(StoredVector vector) {
    if (vector == null || !vector.holds(values.length)) {
      return Float.NaN;
    }
    vector.copyValues(values);
    return step * vector.scale() * VectorUtil.dotProduct(rounded, values) + error;
  }
}
