"""Writes a tower's tensors to weights.bin, and reads them back."""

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
_TORCH_GATES = [0, 2, 3, 1]
"""The inverse of `_ONNX_GATES`."""
_ALIGNMENT = 64


class Weights:
    """Builds or reads the content of weights.bin. What two towers share is stored once."""

    def __init__(self, content: bytes = b"") -> None:
        self.content = bytearray(content)
        self._offsets: dict[bytes, int] = {}

    def add(self, tower: Tower) -> TowerLayout:
        """Store a tower's tensors, and return where they are.

        A table is stored as int8 with a scale for each row, which moves a cosine by about 0.001.
        """
        body = tower.body
        layers = []
        if body.bias is not None:
            layers.append(Layer(weight=None, bias=self._store(_array(body.bias))))
        for linear in body.layers:
            weight, bias = map(_array, linear.parameters())
            layers.append(Layer(weight=self._store(weight.T), bias=self._store(bias)))
        table = _array(body.table.weight)
        scales = np.maximum(np.abs(table).max(axis=1), 1e-12) / 127
        quantised = np.rint(table / scales[:, None]).astype(np.int8)
        return TowerLayout(
            table=self._store(quantised),
            row_scales=self._store(scales),
            field_weights=self._store(_array(tower.field_weights)),
            layers=tuple(layers),
            convolution=self._store_convolution(body.reader) if isinstance(body.reader, Convolution) else None,
            lstm=self._store_lstm(body.reader) if isinstance(body.reader, Lstm) else None,
        )

    def load(self, layout: TowerLayout, tower: Tower) -> None:
        """Fill a tower with the stored tensors: the inverse of `add`."""
        body = tower.body
        table = self._read(layout.table) * self._read(layout.row_scales)[:, None]
        body.table.weight.copy_(table)
        # These follow the order of the tower's parameters.
        values = [self._read(layout.field_weights)]
        layers = list(layout.layers)
        if body.bias is not None:
            values.append(self._read(layers.pop(0).bias))
        if layout.convolution:
            values += self._read_convolution(layout.convolution)
        if layout.lstm:
            values += self._read_lstm(layout.lstm)
        for layer in layers:
            if layer.weight:
                values.append(self._read(layer.weight).T)
            values.append(self._read(layer.bias))
        for parameter, value in zip(tower.parameters(), values, strict=True):
            parameter.data.copy_(value)

    def _store_convolution(self, reader: Convolution) -> manifest.Convolution:
        padding, weight, bias = map(_array, reader.parameters())
        return manifest.Convolution(weight=self._store(weight.T), bias=self._store(bias), padding=self._store(padding))

    def _read_convolution(self, stored: manifest.Convolution) -> list[torch.Tensor]:
        return [self._read(stored.padding), self._read(stored.weight).T, self._read(stored.bias)]

    def _store_lstm(self, reader: Lstm) -> manifest.Lstm:
        in_onnx_order = [_reordered(tensor, _ONNX_GATES) for tensor in reader.parameters()]
        weight, recurrent, bias, second_bias = map(_array, in_onnx_order)
        return manifest.Lstm(
            weight=self._store(weight.T), recurrent=self._store(recurrent.T), bias=self._store(bias + second_bias)
        )

    def _read_lstm(self, stored: manifest.Lstm) -> list[torch.Tensor]:
        weight = _reordered(self._read(stored.weight).T, _TORCH_GATES)
        recurrent = _reordered(self._read(stored.recurrent).T, _TORCH_GATES)
        bias = _reordered(self._read(stored.bias), _TORCH_GATES)
        second_bias = torch.zeros(stored.bias.shape)  # The stored bias is the sum of both.
        return [weight, recurrent, bias, second_bias]

    def _store(self, array: NDArray[Any]) -> Tensor:
        data = array.tobytes()
        if data not in self._offsets:
            self.content += bytes(-len(self.content) % _ALIGNMENT)
            self._offsets[data] = len(self.content)
            self.content += data
        return Tensor.model_validate({"type": array.dtype.name, "shape": array.shape, "offset": self._offsets[data]})

    def _read(self, tensor: Tensor) -> torch.Tensor:
        values = np.frombuffer(self.content[tensor.offset : tensor.offset + tensor.size], tensor.type)
        return torch.from_numpy(values.reshape(tensor.shape)).float()


def load_towers(bundle: Bundle) -> TwoTowers:
    """Rebuild a bundle's towers in PyTorch, so that training can continue from them."""
    query = bundle.manifest.towers["query"]
    document = bundle.manifest.towers["document"]
    default_recipe = RECIPES[bundle.manifest.architecture]
    recipe = replace(default_recipe, featuriser=bundle.manifest.featuriser, widths=_widths(document))
    towers = TwoTowers(recipe, bundle.read_alphabet(), len(bundle.manifest.fields))
    if query.table != document.table:
        towers.untie()
    weights = Weights((bundle.path / WEIGHTS).read_bytes())
    weights.load(query, towers.query)
    weights.load(document, towers.document)
    return towers


def _widths(layout: TowerLayout) -> tuple[int, ...]:
    """A stored tower's widths, as a `Recipe` lists them."""
    widths = [layout.table.shape[1]]
    if layout.convolution:
        widths.append(layout.convolution.bias.shape[0])
    if layout.lstm:
        widths.append(layout.lstm.recurrent.shape[0])
    widths += [layer.weight.shape[1] for layer in layout.layers if layer.weight]
    return tuple(widths)


def _reordered(tensor: torch.Tensor, gates: list[int]) -> torch.Tensor:
    by_gate = tensor.chunk(4)
    return torch.cat([by_gate[gate] for gate in gates])


def _array(tensor: torch.Tensor) -> NDArray[np.float32]:
    return tensor.detach().cpu().numpy()
