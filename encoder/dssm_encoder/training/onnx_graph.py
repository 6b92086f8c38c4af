"""A tower as an ONNX graph.

It is assembled here, not traced, so that its weights are the very bytes of weights.bin that Java reads.
"""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from dssm_encoder.formats.manifest import MAX_WORD_LENGTH, WEIGHTS, Convolution, Lstm, Tensor, TowerLayout

_END = np.iinfo(np.int64).max


def tower_graph(tower: TowerLayout, dimensions: int) -> ModelProto:
    """(rows [batch, n], counts [batch, fields, n]) -> vector [batch, dimensions]. Padding has a count of 0.

    A tower that reads word by word takes counts [batch, fields, words, n]. A convolution also gives `winners`
    [batch, fields, filters]: the word at the middle of the window that won each filter's max-pool.
    """
    graph, fields = _Graph(), tower.field_weights.shape[0]
    rows = graph.add("Cast", graph.add("Gather", graph.stored(tower.table), "rows"), to=TensorProto.FLOAT)
    scales = graph.add("Gather", graph.stored(tower.row_scales), "rows")
    counts = graph.add("Mul", "counts", graph.add("Unsqueeze", scales, [1, 2] if tower.reads_words else [1]))
    pooled = graph.add("MatMul", counts, graph.add("Unsqueeze", rows, [1]) if tower.reads_words else rows)
    if tower.reads_words:
        excess = graph.add("Div", graph.add("ReduceL2", pooled, axes=[-1]), np.float32(MAX_WORD_LENGTH))
        pooled = graph.add("Div", pooled, graph.add("Max", excess, np.float32(1)))
        is_word = graph.add("Greater", graph.add("ReduceMax", "counts", axes=[-1]), np.float32(0))
        if tower.convolution:
            pooled = _convolve(graph, tower.convolution, pooled, is_word)
        elif tower.lstm:
            pooled = _recur(graph, tower.lstm, pooled, is_word, fields)
        has_words = graph.add("ReduceMax", graph.add("Cast", is_word, to=TensorProto.FLOAT), axes=[2], keepdims=0)
        pooled = graph.add("Mul", pooled, has_words)
    hidden = graph.add("MatMul", graph.stored(tower.field_weights), graph.unit_length(pooled))
    for layer in tower.layers:
        if layer.weight:
            hidden = graph.add("MatMul", hidden, graph.stored(layer.weight))
        hidden = graph.add("Tanh", graph.add("Add", hidden, graph.stored(layer.bias)))
    graph.unit_length(hidden)
    graph.nodes[-1].output[0] = "vector"
    value, words = helper.make_tensor_value_info, ["words"] if tower.reads_words else []
    inputs = [
        value("rows", TensorProto.INT64, ["batch", "n"]),
        value("counts", TensorProto.FLOAT, ["batch", fields, *words, "n"]),
    ]
    outputs = [value("vector", TensorProto.FLOAT, ["batch", dimensions])]
    if tower.convolution:
        outputs.append(value("winners", TensorProto.INT64, ["batch", fields, tower.convolution.bias.shape[0]]))
    return helper.make_model(
        helper.make_graph(graph.nodes, "tower", inputs, outputs, graph.tensors),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )


def _convolve(graph: "_Graph", convolution: Convolution, words: str, is_word: str) -> str:
    """(words [batch, fields, words, width], is_word [batch, fields, words, 1]) -> [batch, fields, filters]."""
    padding = graph.stored(convolution.padding)
    # Pad can only add zeros, so the padding's vector is taken away before it, and put back after.
    shifted = graph.add("Where", is_word, graph.add("Sub", words, padding), np.float32(0))
    padded = graph.add("Add", graph.add("Pad", shifted, [0, 0, 1, 0, 0, 0, 1, 0]), padding)
    thirds = [graph.add("Slice", padded, [start], [end], [2]) for start, end in ((0, -2), (1, -1), (2, _END))]
    windows = graph.add("MatMul", graph.add("Concat", *thirds, axis=3), graph.stored(convolution.weight))
    windows = graph.add("Where", is_word, windows, np.float32(-1e30))
    graph.nodes.append(helper.make_node("ArgMax", [windows], ["winners"], axis=2, keepdims=0))
    largest = graph.add("ReduceMax", windows, axes=[2], keepdims=0)
    return graph.add("Tanh", graph.add("Add", largest, graph.stored(convolution.bias)))


def _recur(graph: "_Graph", lstm: Lstm, words: str, is_word: str, fields: int) -> str:
    """As `_convolve`, to [batch, fields, cells]."""
    cells, width = lstm.recurrent.shape[0], lstm.weight.shape[0]
    steps = graph.add("Reshape", graph.add("Transpose", words, perm=[2, 0, 1, 3]), [0, -1, width])
    lengths = graph.add("ReduceSum", graph.add("Cast", is_word, to=TensorProto.FLOAT), [2])
    lengths = graph.add("Reshape", graph.add("Max", lengths, np.float32(1)), [-1])
    weight, recurrent = (
        graph.add("Unsqueeze", graph.add("Transpose", graph.stored(matrix)), [0])
        for matrix in (lstm.weight, lstm.recurrent)
    )
    bias = graph.add("Unsqueeze", graph.add("Pad", graph.stored(lstm.bias), [0, 4 * cells]), [0])
    inputs = [steps, weight, recurrent, bias, graph.add("Cast", lengths, to=TensorProto.INT32)]
    graph.nodes.append(helper.make_node("LSTM", inputs, ["", "last_state"], hidden_size=cells))
    return graph.add("Reshape", "last_state", [-1, fields, cells])


class _Graph:
    """Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.tensors: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | list[int] | np.float32, **attributes: Any) -> str:
        """An input is a name, or a constant."""
        names = [i if isinstance(i, str) else self._declare(numpy_helper.from_array(np.asarray(i))) for i in inputs]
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

    def _declare(self, tensor: TensorProto) -> str:
        tensor.name = f"tensor_{len(self.tensors)}"
        self.tensors.append(tensor)
        return tensor.name
