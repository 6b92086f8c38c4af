"""A tower's tensors in weights.bin: there, and back again."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dssm_encoder.formats import manifest
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import WEIGHTS, Layer, Tensor, TowerLayout
from dssm_encoder.training.readers import Convolution, Lstm
from dssm_encoder.training.recipes import RECIPES
from dssm_encoder.training.towers import Tower, TwoTowers

_ONNX_GATES = [0, 3, 1, 2]
"""torch's order is input, forget, cell, output."""


class Weights:
    """The content of weights.bin. What two towers share is stored once."""

    def __init__(self, content: bytes = b"") -> None:
        self.content = bytearray(content)
        self._offsets: dict[bytes, int] = {}

    def add(self, tower: Tower) -> TowerLayout:
        """A table is stored as int8 with a scale for each row, which moves a cosine by about 0.001."""
        body, table = tower.body, _array(tower.body.table.weight)
        scales = np.maximum(np.abs(table).max(axis=1), 1e-12) / 127
        layers = [] if body.bias is None else [Layer(weight=None, bias=self._store(_array(body.bias)))]
        for linear in body.layers:
            weight, bias = map(_array, linear.parameters())
            layers.append(Layer(weight=self._store(weight.T), bias=self._store(bias)))
        return TowerLayout(
            table=self._store(np.rint(table / scales[:, None]).astype(np.int8)),
            row_scales=self._store(scales),
            field_weights=self._store(_array(tower.field_weights)),
            layers=tuple(layers),
            convolution=self._convolution(body.reader) if isinstance(body.reader, Convolution) else None,
            lstm=self._lstm(body.reader) if isinstance(body.reader, Lstm) else None,
        )

    def load(self, layout: TowerLayout, tower: Tower) -> None:
        """The inverse of `add`."""
        body, layers = tower.body, list(layout.layers)
        body.table.weight.copy_(self._read(layout.table) * self._read(layout.row_scales)[:, None])
        values = [self._read(layout.field_weights)]
        if body.bias is not None:
            values.append(self._read(layers.pop(0).bias))
        if window := layout.convolution:
            values += [self._read(window.padding), self._read(window.weight).T, self._read(window.bias)]
        if lstm := layout.lstm:
            gated = self._read(lstm.weight).T, self._read(lstm.recurrent).T, self._read(lstm.bias)
            values += [_reordered(tensor, np.argsort(_ONNX_GATES).tolist()) for tensor in gated]
            values.append(torch.zeros(lstm.bias.shape))
        values += [self._read(tensor).t() for layer in layers for tensor in (layer.weight, layer.bias) if tensor]
        for parameter, value in zip(tower.parameters(), values, strict=True):
            parameter.data.copy_(value)

    def _convolution(self, reader: Convolution) -> manifest.Convolution:
        padding, weight, bias = map(_array, reader.parameters())
        return manifest.Convolution(weight=self._store(weight.T), bias=self._store(bias), padding=self._store(padding))

    def _lstm(self, reader: Lstm) -> manifest.Lstm:
        weight, recurrent, *biases = (_array(_reordered(tensor, _ONNX_GATES)) for tensor in reader.parameters())
        return manifest.Lstm(
            weight=self._store(weight.T), recurrent=self._store(recurrent.T), bias=self._store(np.add(*biases))
        )

    def _store(self, array: NDArray[Any]) -> Tensor:
        data = array.tobytes()
        if data not in self._offsets:
            self.content += bytes(-len(self.content) % 64)
            self._offsets[data] = len(self.content)
            self.content += data
        return Tensor.model_validate({"type": array.dtype.name, "shape": array.shape, "offset": self._offsets[data]})

    def _read(self, tensor: Tensor) -> torch.Tensor:
        values = np.frombuffer(self.content[tensor.offset : tensor.offset + tensor.size], tensor.type)
        return torch.from_numpy(values.reshape(tensor.shape)).float()


def load_towers(bundle: Bundle) -> TwoTowers:
    query, document = bundle.manifest.towers["query"], bundle.manifest.towers["document"]
    widths = [document.table.shape[1]]
    widths += document.convolution.bias.shape if document.convolution else ()
    widths += document.lstm.recurrent.shape[:1] if document.lstm else ()
    widths += [layer.weight.shape[1] for layer in document.layers if layer.weight]
    recipe = replace(RECIPES[bundle.manifest.architecture], featuriser=bundle.manifest.featuriser, widths=tuple(widths))
    towers = TwoTowers(recipe, bundle.read_alphabet(), len(bundle.manifest.fields))
    if query.table != document.table:
        towers.untie()
    weights = Weights((bundle.path / WEIGHTS).read_bytes())
    weights.load(query, towers.query)
    weights.load(document, towers.document)
    return towers


def _reordered(tensor: torch.Tensor, gates: list[int]) -> torch.Tensor:
    return torch.cat([tensor.chunk(4)[gate] for gate in gates])


def _array(tensor: torch.Tensor) -> NDArray[np.float32]:
    return tensor.detach().cpu().numpy()
