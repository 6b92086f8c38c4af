package org.dssm.core.model;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import org.dssm.core.Json;

/**
 * The bytes of weights.bin. A tensor's shape and place are checked before anything is allocated.
 */
record Weights(byte[] bytes) {
  private static final int MAX_WIDTH = 4096;

  static int columns(Json matrix) {
    List<Json> shape = matrix.get("shape").items();
    matrix.require(shape.size() == 2, "a matrix");
    return shape.get(1).integer(1, MAX_WIDTH);
  }

  float[] floats(Json tensor, Integer... shape) {
    int offset = offset(tensor, "float32", shape);
    float[] values = new float[(int) count(shape)];
    ByteBuffer.wrap(bytes, offset, 4 * values.length)
        .order(ByteOrder.LITTLE_ENDIAN)
        .asFloatBuffer()
        .get(values);
    for (float value : values) {
      tensor.require(Float.isFinite(value), "a tensor of finite numbers");
    }
    return values;
  }

  int offset(Json tensor, String type, Integer... shape) {
    boolean fits =
        type.equals(tensor.get("type").value())
            && List.of(shape).equals(tensor.get("shape").value());
    tensor.require(fits, type + " of shape " + List.of(shape));
    int offset = tensor.get("offset").integer(0, bytes.length);
    long end = offset + count(shape) * (type.equals("int8") ? 1 : 4);
    tensor.require(end <= bytes.length, "within the " + bytes.length + " bytes of weights.bin");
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
