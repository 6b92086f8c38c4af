package org.dssm.model;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;

/** The forward pass, over the bytes of weights.bin. */
final class Tower {
  private static final int MAX_WIDTH = 4096;

  /** The first layer follows the table, and has no weight. */
  private record Layer(float[] weight, float[] bias) {}

  private final byte[] weights;
  private final int table;
  private final int width;
  private final float[] rowScales;
  private final float[] fieldWeights;
  private final List<Layer> layers = new ArrayList<>();

  /** Checks each tensor's shape and place before it allocates for it. */
  Tower(Json layout, byte[] weights, int rows, int fields, int dimensions) {
    this.weights = weights;
    width = lastDimension(layout.get("table"));
    table = offset(layout.get("table"), "int8", rows, width);
    rowScales = floats(layout.get("row_scales"), rows);
    fieldWeights = floats(layout.get("field_weights"), fields);
    int inputs = width;
    for (Json layer : layout.get("layers").items()) {
      Json weight = layer.get("weight");
      int outputs = weight.isNull() ? inputs : lastDimension(weight);
      layers.add(
          new Layer(
              weight.isNull() ? null : floats(weight, inputs, outputs),
              floats(layer.get("bias"), outputs)));
      inputs = outputs;
    }
    layout.require(inputs == dimensions, "a tower that ends in " + dimensions + " dimensions");
  }

  /** A unit vector from each field's rows, or null if there are none. */
  float[] encode(List<int[]> fields) {
    if (fields.stream().allMatch(rows -> rows.length == 0)) {
      return null;
    }
    float[] hidden = new float[width];
    for (int field = 0; field < fields.size(); field++) {
      float[] sum = pool(fields.get(field));
      addScaled(hidden, sum, 0, fieldWeights[field] / length(sum));
    }
    for (Layer layer : layers) {
      hidden = forward(layer, hidden);
    }
    float[] unit = new float[hidden.length];
    addScaled(unit, hidden, 0, 1 / length(hidden));
    return unit;
  }

  private float[] pool(int[] rows) {
    float[] sum = new float[width];
    for (int row : rows) {
      float scale = rowScales[row];
      int start = table + row * width;
      for (int i = 0; i < sum.length; i++) {
        sum[i] += scale * weights[start + i];
      }
    }
    return sum;
  }

  private static float[] forward(Layer layer, float[] input) {
    float[] output = layer.bias.clone();
    if (layer.weight == null) {
      addScaled(output, input, 0, 1);
    } else {
      for (int i = 0; i < input.length; i++) {
        addScaled(output, layer.weight, i * output.length, input[i]);
      }
    }
    for (int i = 0; i < output.length; i++) {
      output[i] = (float) Math.tanh(output[i]);
    }
    return output;
  }

  private static void addScaled(float[] sum, float[] values, int start, float scale) {
    for (int i = 0; i < sum.length; i++) {
      sum[i] += scale * values[start + i];
    }
  }

  private static float length(float[] vector) {
    float squares = 0;
    for (float value : vector) {
      squares += value * value;
    }
    return Math.max((float) Math.sqrt(squares), 1e-12f);
  }

  private static int lastDimension(Json tensor) {
    List<Json> shape = tensor.get("shape").items();
    tensor.require(shape.size() == 2, "a matrix");
    return shape.get(1).integer(1, MAX_WIDTH);
  }

  private float[] floats(Json tensor, Integer... shape) {
    int offset = offset(tensor, "float32", shape);
    float[] values = new float[(int) count(shape)];
    ByteBuffer.wrap(weights, offset, 4 * values.length)
        .order(ByteOrder.LITTLE_ENDIAN)
        .asFloatBuffer()
        .get(values);
    for (float value : values) {
      tensor.require(Float.isFinite(value), "a tensor of finite numbers");
    }
    return values;
  }

  private int offset(Json tensor, String type, Integer... shape) {
    boolean fits =
        type.equals(tensor.get("type").value())
            && List.of(shape).equals(tensor.get("shape").value());
    tensor.require(fits, type + " of shape " + List.of(shape));
    int offset = tensor.get("offset").integer(0, weights.length);
    long end = offset + count(shape) * (type.equals("int8") ? 1 : 4);
    tensor.require(end <= weights.length, "within the " + weights.length + " bytes of weights.bin");
    return offset;
  }

  private static long count(Integer... shape) {
    long count = 1;
    for (int dimension : shape) {
      count *= dimension;
    }
    return count;
  }
}
