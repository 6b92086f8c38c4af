"""Which words made a query and a document match."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_encoder.errors import DssmError
from dssm_encoder.formats.manifest import Side
from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text.word_hashing import MAX_WORDS


@dataclass(frozen=True)
class Word:
    field: str
    word: str
    effect: float
    """How far the cosine falls when the word is taken out."""
    wins: int | None
    """For `cdssm`: how many filters' max-pools the window around this word won."""


@dataclass(frozen=True)
class Explanation:
    cosine: float
    query: list[Word]
    document: list[Word]
    """Up to `MAX_WORDS` of each field, in their order."""


def explain(encoder: Encoder, query: str, document: Mapping[str, Any] | str) -> Explanation:
    """A `document` is a `_source`, or the text of the model's first field."""
    fields, texts = encoder.manifest.fields, encoder.texts_of(document)
    [query_vector], [document_vector] = encoder.encode_queries([query]), encoder.encode_documents([document])
    if not query_vector.any():
        raise DssmError("The query has no letter, digit or symbol, so the model has nothing to match.")
    if not document_vector.any():
        raise DssmError(f"The document has no letter, digit or symbol in the model's fields: {', '.join(fields)}.")
    return Explanation(
        float(query_vector @ document_vector),
        _words(encoder, "query", ["query"], [query], document_vector),
        _words(encoder, "document", fields, texts, query_vector),
    )


def _words(encoder: Encoder, side: Side, names: Sequence[str], texts: Sequence[str], other: Floats) -> list[Word]:
    fields = [encoder.hashing.words(text) for text in texts]
    places = [(field, at) for field, words in enumerate(fields) for at in range(min(len(words), MAX_WORDS))]
    variants = [
        [*texts[:field], " ".join(fields[field][:at] + fields[field][at + 1 :]), *texts[field + 1 :]]
        for field, at in places
    ]
    whole, *without = (encoder.encode_fields(side, [texts, *variants]) @ other).tolist()
    winners = encoder.winners(side, texts) if encoder.manifest.towers[side].convolution else None
    return [
        Word(
            names[field],
            fields[field][at],
            whole - cosine,
            None if winners is None else int(np.sum(winners[field] == at)),
        )
        for (field, at), cosine in zip(places, without, strict=True)
    ]
