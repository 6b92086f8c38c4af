package org.dssm.core.model;

/** The loops that a forward pass is made of. */
final class Vectors {
  private Vectors() {}

  static void addScaled(float[] sum, float[] values, int start, float scale) {
    for (int i = 0; i < sum.length; i++) {
      sum[i] += scale * values[start + i];
    }
  }

  /** Adds {@code input} times as many rows of a row-major matrix, from {@code firstRow} on. */
  static void addProduct(float[] sum, float[] input, float[] matrix, int firstRow) {
    for (int i = 0; i < input.length; i++) {
      addScaled(sum, matrix, (firstRow + i) * sum.length, input[i]);
    }
  }

  /** In place. */
  static float[] tanh(float[] vector) {
    for (int i = 0; i < vector.length; i++) {
      vector[i] = (float) Math.tanh(vector[i]);
    }
    return vector;
  }

  /** Never 0, so that it can divide. */
  static float length(float[] vector) {
    float squares = 0;
    for (float value : vector) {
      squares += value * value;
    }
    return Math.max((float) Math.sqrt(squares), 1e-12f);
  }
}
