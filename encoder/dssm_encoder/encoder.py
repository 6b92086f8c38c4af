"""Serves a bundle with ONNX Runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from dssm_encoder.alphabet import Alphabet
from dssm_encoder.bundle import Bundle
from dssm_encoder.field_text import field_texts
from dssm_encoder.manifest import ALPHABET, Side
from dssm_encoder.scoring import Floats
from dssm_encoder.word_hashing import WordHashing


class Encoder:
    """Turns queries and documents into unit vectors, whose dot product is their relevance.

    Text with no features, such as `!!!`, gives a vector of zeros.
    """

    def __init__(self, model: str | Path) -> None:
        import onnxruntime

        bundle = Bundle.open(model)
        self.manifest = bundle.manifest
        alphabet = Alphabet.model_validate_json((bundle.path / ALPHABET).read_bytes())
        self._hashing = WordHashing(self.manifest.featuriser, alphabet)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # One text is too little work to share.
        self._towers = {
            side: onnxruntime.InferenceSession(bundle.path / f"{side}.onnx", options, ["CPUExecutionProvider"])
            for side in get_args(Side)
        }

    def encode_queries(self, queries: Sequence[str]) -> Floats:
        """Returns [queries, dimensions]."""
        return self._encode("query", [[query] for query in queries])

    def encode_documents(self, sources: Sequence[Mapping[str, Any]]) -> Floats:
        """Returns [documents, dimensions], from the model's fields in each `_source`."""
        return self._encode("document", [field_texts(source, self.manifest.fields) for source in sources])

    def _encode(self, side: Side, items: Sequence[Sequence[str]]) -> Floats:
        vectors = np.zeros((len(items), self.manifest.dimensions), np.float32)
        for vector, texts in zip(vectors, items, strict=True):
            fields = [self._hashing.rows(text) for text in texts]
            if any(fields):
                rows = np.array([row for field in fields for row in field], np.int64)
                counts = np.eye(len(fields), dtype=np.float32).repeat([len(field) for field in fields], axis=1)
                vector[:] = self._towers[side].run(None, {"rows": rows[None], "counts": counts[None]})[0][0]
        return vectors
