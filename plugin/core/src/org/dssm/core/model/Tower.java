package org.dssm.core.model;

import static org.dssm.core.model.Vectors.addProduct;
import static org.dssm.core.model.Vectors.addScaled;
import static org.dssm.core.model.Vectors.length;
import static org.dssm.core.model.Vectors.tanh;

import java.util.ArrayList;
import java.util.List;
import org.dssm.core.Json;

/** The forward pass, over the bytes of weights.bin. */
final class Tower {
  private static final float MAX_WORD_LENGTH = 2;

  /** A layer that follows the table has no weight. */
  private record Layer(float[] weight, float[] bias) {}

  private final WordHashing hashing;
  private final byte[] bytes;
  private final int table;
  private final int width;
  private final float[] rowScales;
  private final WordReader reader;
  private final int pooledWidth;
  private final float[] fieldWeights;
  private final List<Layer> layers = new ArrayList<>();

  Tower(Json layout, Weights weights, WordHashing hashing, int fields, int dimensions) {
    this.hashing = hashing;
    bytes = weights.bytes();
    width = Weights.columns(layout.get("table"));
    table = weights.offset(layout.get("table"), "int8", hashing.tableRows(), width);
    rowScales = weights.floats(layout.get("row_scales"), hashing.tableRows());
    reader = WordReader.of(layout, weights, width);
    pooledWidth = reader == null ? width : reader.outputs();
    fieldWeights = weights.floats(layout.get("field_weights"), fields);
    int inputs = pooledWidth;
    for (Json layer : layout.get("layers").items()) {
      Json weight = layer.get("weight");
      int outputs = weight.isNull() ? inputs : Weights.columns(weight);
      layers.add(
          new Layer(
              weight.isNull() ? null : weights.floats(weight, inputs, outputs),
              weights.floats(layer.get("bias"), outputs)));
      inputs = outputs;
    }
    layout.require(inputs == dimensions, "a tower that ends in " + dimensions + " dimensions");
  }

  /** A unit vector from each field's folded text, or null if none has features. */
  float[] encode(List<String> fields) {
    float[] hidden = new float[pooledWidth];
    boolean featureless = true;
    for (int field = 0; field < fields.size(); field++) {
      float[] pooled = pool(fields.get(field));
      if (pooled != null) {
        addScaled(hidden, pooled, 0, fieldWeights[field] / length(pooled));
        featureless = false;
      }
    }
    if (featureless) {
      return null;
    }
    for (Layer layer : layers) {
      hidden = forward(layer, hidden);
    }
    float[] unit = new float[hidden.length];
    addScaled(unit, hidden, 0, 1 / length(hidden));
    return unit;
  }

  private float[] pool(String text) {
    if (reader == null) {
      int[] rows = hashing.rows(text);
      return rows.length == 0 ? null : sum(rows);
    }
    List<float[]> words = hashing.rowsByWord(text).stream().map(this::word).toList();
    return words.isEmpty() ? null : reader.read(words);
  }

  private float[] word(int[] rows) {
    float[] sum = sum(rows);
    float[] word = new float[width];
    addScaled(word, sum, 0, Math.min(1, MAX_WORD_LENGTH / length(sum)));
    return word;
  }

  private float[] sum(int[] rows) {
    float[] sum = new float[width];
    sum[0] = 0 * prefetch(rows);
    int at = 0;
    // Four at a time, so that the sum is read and written less often.
    for (; at + 3 < rows.length; at += 4) {
      int a = table + rows[at] * width;
      int b = table + rows[at + 1] * width;
      int c = table + rows[at + 2] * width;
      int d = table + rows[at + 3] * width;
      float ofA = rowScales[rows[at]];
      float ofB = rowScales[rows[at + 1]];
      float ofC = rowScales[rows[at + 2]];
      float ofD = rowScales[rows[at + 3]];
      for (int i = 0; i < sum.length; i++) {
        sum[i] += ofA * bytes[a + i] + ofB * bytes[b + i] + ofC * bytes[c + i] + ofD * bytes[d + i];
      }
    }
    for (; at < rows.length; at++) {
      float scale = rowScales[rows[at]];
      int start = table + rows[at] * width;
      for (int i = 0; i < sum.length; i++) {
        sum[i] += scale * bytes[start + i];
      }
    }
    return sum;
  }

  /**
   * Reads a little of each row, so that their cache misses overlap. That halves the time of a sum.
   * The result has no meaning, but the JIT would drop the reads if nothing used it.
   */
  private float prefetch(int[] rows) {
    int touched = 0;
    for (int row : rows) {
      int start = table + row * width;
      touched += bytes[start] + bytes[start + width / 2] + bytes[start + width - 1];
      touched += Float.floatToRawIntBits(rowScales[row]);
    }
    return touched;
  }

  private static float[] forward(Layer layer, float[] input) {
    float[] output = layer.bias.clone();
    if (layer.weight == null) {
      addScaled(output, input, 0, 1);
    } else {
      addProduct(output, input, layer.weight, 0);
    }
    return tanh(output);
  }
}
