"""A tower as an ONNX graph.

It is assembled here, not traced, so that its weights are the very bytes of weights.bin that Java reads.
"""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from dssm_encoder.formats.manifest import MAX_WORD_LENGTH, WEIGHTS, Convolution, Lstm, Tensor, TowerLayout

_END = np.iinfo(np.int64).max


def tower_graph(tower: TowerLayout, dimensions: int) -> ModelProto:
    """Build the ONNX model that computes a tower's vectors, from the weights in weights.bin.

    (rows [batch, n], counts [batch, fields, n]) -> vector [batch, dimensions]. Padding has a count of 0.

    A tower that reads word by word takes counts [batch, fields, words, n]. A convolution also gives `winners`
    [batch, fields, filters]: the word at the middle of the window that won each filter's max-pool.
    """
    graph = _Graph()
    pooled = _sum_rows(graph, tower)
    if tower.reads_words:
        pooled = _pool_words(graph, tower, pooled)
    hidden = graph.add("MatMul", graph.stored(tower.field_weights), graph.unit_length(pooled))
    for layer in tower.layers:
        if layer.weight:
            hidden = graph.add("MatMul", hidden, graph.stored(layer.weight))
        hidden = graph.add("Add", hidden, graph.stored(layer.bias))
        hidden = graph.add("Tanh", hidden)
    graph.unit_length(hidden)
    graph.nodes[-1].output[0] = "vector"
    proto = helper.make_graph(graph.nodes, "tower", _inputs(tower), _outputs(tower, dimensions), graph.tensors)
    return helper.make_model(proto, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _inputs(tower: TowerLayout) -> list[ValueInfoProto]:
    fields = tower.field_weights.shape[0]
    words = ["words"] if tower.reads_words else []
    return [
        helper.make_tensor_value_info("rows", TensorProto.INT64, ["batch", "n"]),
        helper.make_tensor_value_info("counts", TensorProto.FLOAT, ["batch", fields, *words, "n"]),
    ]


def _outputs(tower: TowerLayout, dimensions: int) -> list[ValueInfoProto]:
    outputs = [helper.make_tensor_value_info("vector", TensorProto.FLOAT, ["batch", dimensions])]
    if tower.convolution:
        fields = tower.field_weights.shape[0]
        filters = tower.convolution.bias.shape[0]
        outputs.append(helper.make_tensor_value_info("winners", TensorProto.INT64, ["batch", fields, filters]))
    return outputs


def _sum_rows(graph: "_Graph", tower: TowerLayout) -> str:
    """The sum of each field's table rows, [batch, fields, width], or of each word's, [batch, fields, words, width]."""
    rows = graph.add("Gather", graph.stored(tower.table), "rows")
    rows = graph.add("Cast", rows, to=TensorProto.FLOAT)
    scales = graph.add("Gather", graph.stored(tower.row_scales), "rows")
    scales = graph.add("Unsqueeze", scales, [1, 2] if tower.reads_words else [1])
    scaled_counts = graph.add("Mul", "counts", scales)
    if tower.reads_words:
        rows = graph.add("Unsqueeze", rows, [1])
    return graph.add("MatMul", scaled_counts, rows)


def _pool_words(graph: "_Graph", tower: TowerLayout, words: str) -> str:
    """words [batch, fields, words, width] -> [batch, fields, filters or cells]. A field with no words gives zeros."""
    lengths = graph.add("ReduceL2", words, axes=[-1])
    excess = graph.add("Div", lengths, np.float32(MAX_WORD_LENGTH))
    words = graph.add("Div", words, graph.add("Max", excess, np.float32(1)))
    largest_count = graph.add("ReduceMax", "counts", axes=[-1])
    is_word = graph.add("Greater", largest_count, np.float32(0))
    if tower.convolution:
        pooled = _convolve(graph, tower.convolution, words, is_word)
    else:
        assert tower.lstm
        pooled = _recur(graph, tower.lstm, words, is_word, fields=tower.field_weights.shape[0])
    one_per_word = graph.add("Cast", is_word, to=TensorProto.FLOAT)
    has_words = graph.add("ReduceMax", one_per_word, axes=[2], keepdims=0)
    return graph.add("Mul", pooled, has_words)


def _convolve(graph: "_Graph", convolution: Convolution, words: str, is_word: str) -> str:
    """(words [batch, fields, words, width], is_word [batch, fields, words, 1]) -> [batch, fields, filters]."""
    padding = graph.stored(convolution.padding)
    # Pad can only add zeros, so the padding's vector is taken away before it, and put back after.
    shifted = graph.add("Sub", words, padding)
    shifted = graph.add("Where", is_word, shifted, np.float32(0))
    padded = graph.add("Pad", shifted, [0, 0, 1, 0, 0, 0, 1, 0])
    padded = graph.add("Add", padded, padding)

    before = graph.add("Slice", padded, [0], [-2], [2])
    middle = graph.add("Slice", padded, [1], [-1], [2])
    after = graph.add("Slice", padded, [2], [_END], [2])
    windows = graph.add("Concat", before, middle, after, axis=3)
    responses = graph.add("MatMul", windows, graph.stored(convolution.weight))
    responses = graph.add("Where", is_word, responses, np.float32(-1e30))

    graph.nodes.append(helper.make_node("ArgMax", [responses], ["winners"], axis=2, keepdims=0))
    largest = graph.add("ReduceMax", responses, axes=[2], keepdims=0)
    biased = graph.add("Add", largest, graph.stored(convolution.bias))
    return graph.add("Tanh", biased)


def _recur(graph: "_Graph", lstm: Lstm, words: str, is_word: str, fields: int) -> str:
    """(words [batch, fields, words, width], is_word [batch, fields, words, 1]) -> [batch, fields, cells]."""
    cells = lstm.recurrent.shape[0]
    width = lstm.weight.shape[0]
    words_first = graph.add("Transpose", words, perm=[2, 0, 1, 3])
    sequences = graph.add("Reshape", words_first, [0, -1, width])

    one_per_word = graph.add("Cast", is_word, to=TensorProto.FLOAT)
    lengths = graph.add("ReduceSum", one_per_word, [2])
    lengths = graph.add("Max", lengths, np.float32(1))
    lengths = graph.add("Reshape", lengths, [-1])

    weight = _lstm_matrix(graph, lstm.weight)
    recurrent = _lstm_matrix(graph, lstm.recurrent)
    # ONNX takes a second bias, for the recurrence. The stored one is the sum of both.
    bias = graph.add("Pad", graph.stored(lstm.bias), [0, 4 * cells])
    bias = graph.add("Unsqueeze", bias, [0])
    whole_lengths = graph.add("Cast", lengths, to=TensorProto.INT32)
    inputs = [sequences, weight, recurrent, bias, whole_lengths]
    graph.nodes.append(helper.make_node("LSTM", inputs, ["", "last_state"], hidden_size=cells))
    return graph.add("Reshape", "last_state", [-1, fields, cells])


def _lstm_matrix(graph: "_Graph", matrix: Tensor) -> str:
    """A stored matrix as ONNX's LSTM takes it: [directions, gates * cells, inputs]."""
    transposed = graph.add("Transpose", graph.stored(matrix))
    return graph.add("Unsqueeze", transposed, [0])


class _Graph:
    """A graph under construction. Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.tensors: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | list[int] | np.float32, **attributes: Any) -> str:
        """An input is a name, or a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def unit_length(self, value: str) -> str:
        length = self.add("ReduceL2", value, axes=[-1])
        return self.add("Div", value, self.add("Max", length, np.float32(1e-12)))

    def stored(self, tensor: Tensor) -> str:
        proto = TensorProto(
            data_type=helper.np_dtype_to_tensor_dtype(np.dtype(tensor.type)),
            dims=tensor.shape,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in {"location": WEIGHTS, "offset": tensor.offset, "length": tensor.size}.items():
            proto.external_data.add(key=key, value=str(value))
        return self._declare(proto)

    def _constant(self, value: list[int] | np.float32) -> str:
        return self._declare(numpy_helper.from_array(np.asarray(value)))

    def _declare(self, tensor: TensorProto) -> str:
        tensor.name = f"tensor_{len(self.tensors)}"
        self.tensors.append(tensor)
        return tensor.name
