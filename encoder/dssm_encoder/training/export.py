"""Writes trained towers as a bundle."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dssm_encoder.bundle import Bundle, check_destination, describe
from dssm_encoder.manifest import (
    ALPHABET,
    FILES,
    MANIFEST,
    WEIGHTS,
    Layer,
    Manifest,
    Side,
    Tensor,
    TowerLayout,
    content_id,
    model_id,
)
from dssm_encoder.training.onnx_graph import tower_graph
from dssm_encoder.training.towers import Tower, TwoTowers


def export(
    towers: TwoTowers,
    out: Path,
    *,
    fields: Sequence[str],
    weight: float,
    neutral: float,
    query: Mapping[str, Any] | None = None,
    dev: Mapping[str, Mapping[str, float]] | None = None,
) -> Bundle:
    """Each table is stored as int8 with a scale for each row, which moves a cosine by about 0.001."""
    check_destination(out)
    weights = _Weights()
    layouts: dict[Side, TowerLayout] = {"document": weights.add(towers.document)}
    document_tower = [hashlib.sha256(weights.content).hexdigest(), layouts["document"].model_dump()]
    layouts["query"] = weights.add(towers.query)
    featuriser, dimensions = towers.recipe.featuriser, towers.recipe.widths[-1]
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        folder = Path(scratch)
        (folder / WEIGHTS).write_bytes(weights.content)
        (folder / ALPHABET).write_text(towers.alphabet.model_dump_json(), encoding="utf-8")
        for side, layout in layouts.items():
            (folder / f"{side}.onnx").write_bytes(tower_graph(layout, dimensions).SerializeToString())
        files = {name: describe(folder / name) for name in FILES}
        tower_id = content_id([document_tower, featuriser.model_dump(), files[ALPHABET].sha256, list(fields)])
        manifest = Manifest.model_validate(
            {
                "id": "",
                "architecture": towers.architecture,
                "dimensions": dimensions,
                "fields": fields,
                "featuriser": featuriser,
                "towers": layouts,
                "vector_field": f"dssm.{tower_id}",
                "weight": weight,
                "neutral": neutral,
                "query": query,
                "dev": dev or {},
                "files": files,
            }
        ).model_dump(mode="json")
        (folder / MANIFEST).write_text(json.dumps(manifest | {"id": model_id(manifest)}, indent=2))
        for name in (*FILES, MANIFEST):
            shutil.move(folder / name, out / name)
    return Bundle.open(out)


class _Weights:
    """The content of weights.bin. What two towers share is stored once."""

    def __init__(self) -> None:
        self.content = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, tower: Tower) -> TowerLayout:
        table = _array(tower.table)
        scales = np.maximum(np.abs(table).max(axis=1), 1e-12) / 127
        layers = [] if tower.bias is None else [Layer(weight=None, bias=self._store(_array(tower.bias)))]
        for linear in tower.layers:
            weight, bias = (_array(parameter) for parameter in linear.parameters())
            layers.append(Layer(weight=self._store(weight.T), bias=self._store(bias)))
        return TowerLayout(
            table=self._store(np.rint(table / scales[:, None]).astype(np.int8)),
            row_scales=self._store(scales),
            field_weights=self._store(_array(tower.field_weights)),
            layers=tuple(layers),
        )

    def _store(self, array: NDArray[Any]) -> Tensor:
        data = array.tobytes()
        if data not in self._offsets:
            self.content += bytes(-len(self.content) % 64)
            self._offsets[data] = len(self.content)
            self.content += data
        return Tensor.model_validate({"type": array.dtype.name, "shape": array.shape, "offset": self._offsets[data]})


def _array(tensor: torch.Tensor) -> NDArray[np.float32]:
    return tensor.detach().cpu().numpy()
