"""Serves a bundle with ONNX Runtime."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.errors import DssmError
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import Side
from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text.field_text import field_texts
from dssm_encoder.text.word_hashing import WordHashing

Device = Literal["cpu", "cuda"]
_Features = list[list[Sequence[int]]]
"""For each field, the rows of each word; or one list of all its rows, if the tower only sums them."""

_CUDA = "CUDAExecutionProvider"
_BATCH_FLOATS = {"cpu": 2**17, "cuda": 2**25}
"""How large a batch's largest array may be: a CPU is fastest within its cache."""
_CHUNK = 4096
_VECTOR = ["vector"]


class Encoder:
    """Turns queries and documents into unit vectors, whose dot product is their relevance.

    Text with no features, such as `!!!`, gives a vector of zeros.
    """

    def __init__(self, model: str | Path, *, device: Device = "cpu") -> None:
        if device not in get_args(Device):
            raise DssmError(f"The device must be cpu or cuda, not {device!r}.")
        bundle = Bundle.open(model)
        self.manifest, self._device = bundle.manifest, device
        self.hashing = WordHashing(self.manifest.featuriser, bundle.read_alphabet())
        self._towers = {side: _session(bundle.path / f"{side}.onnx", device) for side in get_args(Side)}
        self._sums_queries = not self.manifest.towers["query"].reads_words
        self.encode_queries(["warm"])  # The alphabet's table is built on first use.

    def encode_queries(self, queries: Sequence[str]) -> Floats:
        """Returns [queries, dimensions]."""
        # One search's words skip the batching, which would double their time.
        alone = self._sums_queries and type(queries) is list and len(queries) == 1
        if alone and (rows := self.hashing.rows(queries[0])):
            inputs = {"rows": np.array([rows], np.int64), "counts": _ones(len(rows))}
            return cast(Floats, self._towers["query"].run(_VECTOR, inputs)[0])
        return self.encode_fields("query", [[query] for query in _several(queries)])

    def encode_documents(self, sources: Sequence[Mapping[str, Any] | str]) -> Floats:
        """Returns [documents, dimensions], from the model's fields in each `_source`. A string is the first field."""
        return self.encode_fields("document", [self.texts_of(source) for source in _several(sources)])

    def texts_of(self, source: Mapping[str, Any] | str) -> list[str]:
        fields = self.manifest.fields
        return [source, *[""] * (len(fields) - 1)] if isinstance(source, str) else field_texts(source, fields)

    def encode_fields(self, side: Side, items: Sequence[Sequence[str]]) -> Floats:
        """From the text of each field of each item. A query has one field."""
        vectors = np.zeros((len(items), self.manifest.dimensions), np.float32)
        for start in range(0, len(items), _CHUNK):
            features = [self._features(side, texts) for texts in items[start : start + _CHUNK]]
            for batch in self._batches(features):
                inputs = self._inputs(side, [features[at] for at in batch])
                vectors[start + np.array(batch)] = self._towers[side].run(_VECTOR, inputs)[0]
        return vectors

    def winners(self, side: Side, texts: Sequence[str]) -> NDArray[np.int64]:
        """[fields, filters]: the middle word of the window that won each of a `cdssm`'s max-pools."""
        return np.asarray(self._towers[side].run(["winners"], self._inputs(side, [self._features(side, texts)]))[0][0])

    def _features(self, side: Side, texts: Sequence[str]) -> _Features:
        if self.manifest.towers[side].reads_words:
            return [[*self.hashing.rows_by_word(text)] for text in texts]
        return [[self.hashing.rows(text)] for text in texts]

    def _batches(self, features: Sequence[_Features]) -> Iterator[list[int]]:
        """Items of like size go together, and those with no features go nowhere."""
        sizes = [sum(len(rows) for field in item for rows in field) for item in features]
        batch: list[int] = []
        depth = self.manifest.dimensions
        for at in sorted(filter(sizes.__getitem__, range(len(sizes))), key=sizes.__getitem__):
            depth = max(depth, len(features[at]) * max(map(len, features[at])))
            if batch and (len(batch) + 1) * sizes[at] * depth > _BATCH_FLOATS[self._device]:
                yield batch
                batch = []
            batch.append(at)
        if batch:
            yield batch

    def _inputs(self, side: Side, items: Sequence[_Features]) -> dict[str, Any]:
        size = max(sum(len(rows) for field in item for rows in field) for item in items)
        words = max(len(field) for item in items for field in item)
        rows = np.zeros((len(items), size), np.int64)
        counts = np.zeros((len(items), len(items[0]), words, size), np.float32)
        for at, item in enumerate(items):
            end = 0
            for field, groups in enumerate(item):
                for word, group in enumerate(groups):
                    start, end = end, end + len(group)
                    rows[at, start:end], counts[at, field, word, start:end] = group, 1
        return {"rows": rows, "counts": counts if self.manifest.towers[side].reads_words else counts[:, :, 0]}


@functools.lru_cache(maxsize=256)
def _ones(features: int) -> Floats:
    return np.ones((1, 1, features), np.float32)


def _several(items: Sequence[Any]) -> Sequence[Any]:
    if isinstance(items, str | Mapping):
        raise DssmError("Give a list, even for one query or document.")
    return items


def _session(graph: Path, device: Device) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # One text is too little work to share.
    if device == "cpu":
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    if _CUDA not in onnxruntime.get_available_providers():
        raise DssmError("This ONNX Runtime has no CUDA. Install onnxruntime-gpu in its place, as docs/models.md shows.")
    onnxruntime.preload_dlls()
    try:
        # TF32 would put cosines 1e-3 from the plugin's.
        session = onnxruntime.InferenceSession(graph, options, [(_CUDA, {"use_tf32": 0})], enable_fallback=False)
    except Exception as error:  # Its errors share no base class.
        raise DssmError(f"ONNX Runtime can't start CUDA: {error}") from error
    if _CUDA not in session.get_providers():
        raise DssmError("ONNX Runtime can't load CUDA's libraries. Check nvidia-smi, and see docs/models.md.")
    return session
