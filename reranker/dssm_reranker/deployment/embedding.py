"""What a document holds under `dssm`, made in Python. It is what the plugin stores."""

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
is_our_key = re.compile(f"[0-9a-f]{{12}}({KNN})?").fullmatch
raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def key_of(field: str) -> str:
    return field.removeprefix(f"{VECTORS}.")


def fields_of(deployment: Deployment) -> set[str]:
    endings = ("", KNN) if deployment.knn else ("",)
    return {model.vector_field + ending for model in deployment.models for ending in endings}


def embed(sources: Sequence[Mapping[str, Any]], encoders: Iterable[Encoder], *, knn: bool) -> list[Json]:
    """The vectors of each source, by key. One with no text in a model's fields has none of that model."""
    made: list[Json] = [{} for _ in sources]
    for key, encoder in {key_of(encoder.manifest.vector_field): encoder for encoder in encoders}.items():
        texts = {at: fields for at, source in enumerate(sources) if any(fields := encoder.texts_of(source))}
        items = list(texts.values())
        for at, packed in zip(texts, stored_vector.pack(encoder.encode_fields("document", items), items), strict=True):
            made[at][key] = base64.b64encode(packed).decode()
            if knn and (values := stored_vector.values(packed)):
                made[at][key + KNN] = values
    return made


def with_vectors(document: bytes | msgspec.Raw, vectors: Json) -> bytes:
    """The document with these vectors in place of any that it had. Every other value keeps its bytes.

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
    return msgspec.json.encode(members | {VECTORS: vectors} if vectors else members)
