"""A tower as an ONNX graph.

It is assembled here, not traced, so that its weights are the very bytes of weights.bin that Java reads.
"""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from dssm_encoder.manifest import WEIGHTS, Tensor, TowerLayout


def tower_graph(tower: TowerLayout, dimensions: int) -> ModelProto:
    """(rows [batch, n], counts [batch, fields, n]) -> vector [batch, dimensions]. Padding has a count of 0."""
    graph = _Graph()
    rows = graph.add("Cast", graph.add("Gather", graph.stored(tower.table), "rows"), to=TensorProto.FLOAT)
    scales = graph.add("Unsqueeze", graph.add("Gather", graph.stored(tower.row_scales), "rows"), graph.constant([1]))
    fields = graph.unit_length(graph.add("MatMul", graph.add("Mul", "counts", scales), rows))
    hidden = graph.add("MatMul", graph.stored(tower.field_weights), fields)
    for layer in tower.layers:
        if layer.weight:
            hidden = graph.add("MatMul", hidden, graph.stored(layer.weight))
        hidden = graph.add("Tanh", graph.add("Add", hidden, graph.stored(layer.bias)))
    graph.unit_length(hidden)
    graph.nodes[-1].output[0] = "vector"
    inputs = [
        helper.make_tensor_value_info("rows", TensorProto.INT64, ["batch", "n"]),
        helper.make_tensor_value_info("counts", TensorProto.FLOAT, ["batch", tower.field_weights.shape[0], "n"]),
    ]
    output = helper.make_tensor_value_info("vector", TensorProto.FLOAT, ["batch", dimensions])
    return helper.make_model(
        helper.make_graph(graph.nodes, "tower", inputs, [output], graph.tensors),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )


class _Graph:
    """Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.tensors: list[TensorProto] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def unit_length(self, value: str) -> str:
        length = self.add("ReduceL2", value, axes=[-1])
        return self.add("Div", value, self.add("Max", length, self.constant(np.float32(1e-12))))

    def constant(self, value: Any) -> str:
        return self._declare(numpy_helper.from_array(np.asarray(value)))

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
