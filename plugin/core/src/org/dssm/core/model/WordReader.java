package org.dssm.core.model;

import static org.dssm.core.model.Vectors.addProduct;
import static org.dssm.core.model.Vectors.tanh;

import java.util.Arrays;
import java.util.List;
import org.dssm.core.Json;

/** Pools a field's words in their order. manifest.py describes the tensors. */
interface WordReader {
  /** From a vector for each word, of which there is at least one. */
  float[] read(List<float[]> words);

  int outputs();

  /** Null for a tower that sums its rows. */
  static WordReader of(Json tower, Weights weights, int width) {
    Json convolution = tower.get("convolution");
    Json lstm = tower.get("lstm");
    if (!convolution.isNull()) {
      int filters = Weights.columns(convolution.get("weight"));
      return new Convolution(
          weights.floats(convolution.get("weight"), 3 * width, filters),
          weights.floats(convolution.get("bias"), filters),
          weights.floats(convolution.get("padding"), width));
    }
    if (!lstm.isNull()) {
      int cells = Weights.columns(lstm.get("weight")) / 4;
      return new Lstm(
          weights.floats(lstm.get("weight"), width, 4 * cells),
          weights.floats(lstm.get("recurrent"), cells, 4 * cells),
          weights.floats(lstm.get("bias"), 4 * cells));
    }
    return null;
  }

  record Convolution(float[] weight, float[] bias, float[] padding) implements WordReader {
    @Override
    public float[] read(List<float[]> words) {
      float[] largest = new float[outputs()];
      Arrays.fill(largest, Float.NEGATIVE_INFINITY);
      for (int first = -1; first < words.size() - 1; first++) {
        float[] window = bias.clone();
        for (int at = first; at < first + 3; at++) {
          float[] word = at < 0 || at == words.size() ? padding : words.get(at);
          addProduct(window, word, weight, (at - first) * word.length);
        }
        for (int i = 0; i < largest.length; i++) {
          largest[i] = Math.max(largest[i], window[i]);
        }
      }
      return tanh(largest);
    }

    @Override
    public int outputs() {
      return bias.length;
    }
  }

  record Lstm(float[] weight, float[] recurrent, float[] bias) implements WordReader {
    @Override
    public float[] read(List<float[]> words) {
      int n = outputs();
      float[] state = new float[n];
      double[] cell = new double[n];
      for (float[] word : words) {
        float[] gates = bias.clone();
        addProduct(gates, word, weight, 0);
        addProduct(gates, state, recurrent, 0);
        for (int i = 0; i < n; i++) {
          cell[i] =
              sigmoid(gates[2 * n + i]) * cell[i] + sigmoid(gates[i]) * Math.tanh(gates[3 * n + i]);
          state[i] = (float) (sigmoid(gates[n + i]) * Math.tanh(cell[i]));
        }
      }
      return state;
    }

    @Override
    public int outputs() {
      return bias.length / 4;
    }

    private static double sigmoid(float x) {
      return 1 / (1 + Math.exp(-x));
    }
  }
}
