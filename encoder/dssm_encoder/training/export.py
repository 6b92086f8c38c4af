"""Writes trained towers as a bundle."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dssm_encoder.formats.bundle import Bundle, check_destination, describe
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import ALPHABET, FILES, KNOWN, MANIFEST, WEIGHTS, Manifest, content_id, model_id
from dssm_encoder.training.onnx_graph import tower_graph
from dssm_encoder.training.stored_weights import Weights
from dssm_encoder.training.towers import TwoTowers


def export(
    towers: TwoTowers,
    out: Path,
    *,
    fields: Sequence[str],
    weight: float,
    neutral: float,
    query: Mapping[str, Any] | None = None,
    dev: Mapping[str, Mapping[str, float]] | None = None,
    known: Known = Known(),
    teacher: str | None = None,
    documents_of: Bundle | None = None,
) -> Bundle:
    """With `documents_of`, the document tower is that bundle's, byte for byte, so its stored vectors serve both."""
    check_destination(out)
    featuriser, dimensions = towers.recipe.featuriser, towers.recipe.widths[-1]
    alphabet = towers.hashing.alphabet.model_dump_json().encode()
    if documents_of:
        document, vector_field = documents_of.manifest.towers["document"], documents_of.manifest.vector_field
        end = max(tensor.offset + tensor.size for tensor in document.tensors)
        weights = Weights((documents_of.path / WEIGHTS).read_bytes()[:end])
    else:
        weights = Weights()
        document = weights.add(towers.document)
        hashes = [hashlib.sha256(content).hexdigest() for content in (weights.content, alphabet)]
        vector_field = f"dssm.{content_id([hashes, document.model_dump(), featuriser.model_dump(), list(fields)])}"
    layouts = {"document": document, "query": weights.add(towers.query)}
    contents = {WEIGHTS: bytes(weights.content), ALPHABET: alphabet, KNOWN: known.to_bytes()}
    contents |= {f"{side}.onnx": tower_graph(tower, dimensions).SerializeToString() for side, tower in layouts.items()}
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        folder = Path(scratch)
        for name, content in contents.items():
            (folder / name).write_bytes(content)
        manifest = Manifest.model_validate(
            {
                "id": "",
                "architecture": towers.recipe.architecture,
                "dimensions": dimensions,
                "fields": fields,
                "featuriser": featuriser,
                "towers": layouts,
                "vector_field": vector_field,
                "weight": weight,
                "neutral": neutral,
                "query": query,
                "dev": dev or {},
                "files": {name: describe(folder / name) for name in FILES},
                "teacher": teacher,
            }
        ).model_dump(mode="json")
        (folder / MANIFEST).write_text(json.dumps(manifest | {"id": model_id(manifest)}, indent=2))
        for name in (*FILES, MANIFEST):
            shutil.move(folder / name, out / name)
    return Bundle.open(out)
