"""What a bundle's manifest.json says. docs/reference.md describes the format."""

import hashlib
import json
import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from dssm_encoder.scoring.rule import MAX_WEIGHT
from dssm_encoder.text.word_hashing import Featuriser

FORMAT = 2
MAX_BUNDLE_BYTES = 256 * 2**20
MAX_FIELDS = 32
MAX_WORD_LENGTH = 2.0
"""A word's vector is cut to this length, so that a serial number or a URL can't saturate a convolution or an LSTM."""

MANIFEST, WEIGHTS, ALPHABET, KNOWN = "manifest.json", "weights.bin", "alphabet.json", "known.bin"
FILES = (WEIGHTS, ALPHABET, "query.onnx", "document.onnx", KNOWN)
Side = Literal["query", "document"]
Architecture = Literal["bag", "dssm", "cdssm", "lstm"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Tensor(_Record):
    """A row-major, little-endian array in weights.bin."""

    type: Literal["int8", "float32"]
    shape: tuple[PositiveInt, ...]
    offset: NonNegativeInt

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (1 if self.type == "int8" else 4)


class Layer(_Record):
    """x -> tanh(x @ weight + bias). The layer that follows the table has no weight of its own."""

    weight: Tensor | None
    bias: Tensor


class Convolution(_Record):
    """tanh(bias + the largest, over each word with its two neighbours, of those three vectors @ weight)."""

    weight: Tensor
    bias: Tensor
    padding: Tensor
    """The vector of <s>, which stands before the first word and after the last."""


class Lstm(_Record):
    """The state at the last word. The gates' columns are in ONNX's order: input, output, forget, cell."""

    weight: Tensor
    recurrent: Tensor
    bias: Tensor


class TowerLayout(_Record):
    """Each field is pooled and scaled to length `field_weights[field]`; the fields' sum passes the layers.

    To pool is to sum a field's rows or, with a convolution or an LSTM, to pass that the sum of each word's rows.
    """

    table: Tensor
    row_scales: Tensor
    field_weights: Tensor
    layers: tuple[Layer, ...]
    convolution: Convolution | None = None
    lstm: Lstm | None = None

    @property
    def reads_words(self) -> bool:
        return bool(self.convolution or self.lstm)

    @property
    def tensors(self) -> list[Tensor]:
        parts = [part for part in (*self.layers, self.convolution, self.lstm) if part]
        dense = [tensor for part in parts for _, tensor in part if tensor]
        return [self.table, self.row_scales, self.field_weights, *dense]


class File(_Record):
    size: NonNegativeInt
    sha256: str


class Manifest(_Record):
    format: int = FORMAT
    id: str
    architecture: Architecture
    dimensions: PositiveInt
    fields: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_FIELDS)]
    featuriser: Featuriser
    towers: dict[Side, TowerLayout]
    vector_field: Annotated[str, Field(pattern=r"^dssm\.[0-9a-f]{12}$")]
    weight: Annotated[float, Field(ge=0, le=MAX_WEIGHT)]
    neutral: Annotated[float, Field(ge=-1, le=1)]
    query: dict[str, Any] | None
    """The query.json that the model was trained with."""
    dev: dict[str, dict[str, float]]
    files: dict[Literal["weights.bin", "alphabet.json", "query.onnx", "document.onnx", "known.bin"], File]
    teacher: str | None = None

    @model_validator(mode="after")
    def _tensors_fit(self) -> Self:
        if not self.files.keys() >= {*FILES} - {KNOWN} or len(self.towers) != 2:
            raise ValueError("a tower or a file is not listed")
        for side, tower in self.towers.items():
            if any(tensor.offset + tensor.size > self.files["weights.bin"].size for tensor in tower.tensors):
                raise ValueError(f"a tensor of the {side} tower ends past the end of {WEIGHTS}")
        return self


def content_id(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def model_id(manifest: dict[str, Any]) -> str:
    """A hash of all else in the manifest, which holds the hash of each file."""
    return content_id({key: value for key, value in manifest.items() if key != "id"})
