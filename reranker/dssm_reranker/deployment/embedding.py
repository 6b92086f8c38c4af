"""Makes, in Python, the vectors that a document holds under `dssm`. They are the same as the plugin stores."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats import stored_vector
from dssm_reranker.cluster.connection import Json
from dssm_reranker.deployment.record import Deployment

VECTORS = "dssm"
"""The object, in mapping and source, that holds a field for each document tower."""
KNN = "_knn"
"""Ends the name of a tower's second field, which has the same values in the engine's own k-NN type."""
is_managed_key = re.compile(f"[0-9a-f]{{12}}({KNN})?").fullmatch
"""Tells whether a key under `dssm` names a tower's vector, and so is not user-defined."""
raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
"""Splits a JSON object into its members, whose values stay as bytes."""


def key_of(field: str) -> str:
    """Gives a vector field's key within the `dssm` object."""
    return field.removeprefix(f"{VECTORS}.")


def fields_of(deployment: Deployment) -> set[str]:
    """Lists the vector fields that a deployment fills, including any k-NN fields."""
    fields = {model.vector_field for model in deployment.models}
    if deployment.knn:
        fields |= {field + KNN for field in fields}
    return fields


def embed(
    ids: Sequence[str | None], sources: Sequence[Mapping[str, Any]], encoders: Iterable[Encoder], *, knn: bool
) -> list[Json]:
    """Encodes documents, and returns for each one what it should hold under `dssm`.

    A document with no text in a model's fields gets no vector of that model. An id is None if the engine is to make it.
    """
    vectors: list[Json] = [{} for _ in sources]
    # Models that share a document tower share its field, so one of them encodes for all.
    encoder_by_key = {key_of(encoder.manifest.vector_field): encoder for encoder in encoders}
    for key, encoder in encoder_by_key.items():
        for position, packed in _packed_vectors(ids, sources, encoder).items():
            vectors[position][key] = base64.b64encode(packed).decode()
            knn_values = stored_vector.values(packed, encoder.manifest.dimensions) if knn else None
            if knn_values:
                vectors[position][key + KNN] = knn_values
    return vectors


def with_vectors(document: bytes | msgspec.Raw, vectors: Json) -> bytes:
    """Returns the document with these vectors in place of any that it had. Every other value keeps its bytes.

    >>> with_vectors(b'{"ver": 1.10, "dssm": 7}', {"a": "b"})
    b'{"ver":1.10,"dssm":{"a":"b"}}'
    >>> with_vectors(b'{"ver": 1, "ver": 2}', {"a": "b"})
    b'{"ver": 1, "ver": 2,"dssm":{"a":"b"}}'
    """
    members: Json = raw_members(document)
    if members and vectors and VECTORS not in members:
        # Added at the end, so that the engine sees any flaw that parsing would hide, such as a repeated key.
        unclosed = bytes(document).rstrip().removesuffix(b"}")
        return unclosed + b"," + msgspec.json.encode({VECTORS: vectors}).removeprefix(b"{")
    members.pop(VECTORS, None)
    if vectors:
        members[VECTORS] = vectors
    return msgspec.json.encode(members)


def _packed_vectors(
    ids: Sequence[str | None], sources: Sequence[Mapping[str, Any]], encoder: Encoder
) -> dict[int, bytes]:
    """Encodes the sources that have any text. The keys are their positions."""
    positions = []
    texts = []
    for position, source in enumerate(sources):
        field_texts = encoder.texts_of(source)
        if any(field_texts):
            positions.append(position)
            texts.append(field_texts)
    packed = encoder.stored_vectors([ids[position] for position in positions], texts)
    return dict(zip(positions, packed, strict=True))
