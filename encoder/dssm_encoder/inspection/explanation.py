"""Which words made a query and a document match."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dssm_encoder.arrays import Floats
from dssm_encoder.encoder import Encoder
from dssm_encoder.errors import InvalidInput
from dssm_encoder.formats.manifest import Side
from dssm_encoder.text.word_hashing import MAX_WORDS


@dataclass(frozen=True)
class Word:
    """Says how much one word adds to a match."""

    field: str
    word: str
    effect: float
    """How far the cosine falls when the word is taken out."""
    wins: int | None
    """For `cdssm`: how many filters' max-pools the window around this word won."""


@dataclass(frozen=True)
class Explanation:
    """Gives the cosine of a query and a document, and each word's part in it."""

    cosine: float
    query: list[Word]
    document: list[Word]
    """Up to `MAX_WORDS` of each field, in their order."""


def explain(encoder: Encoder, query: str, document: Mapping[str, Any] | str) -> Explanation:
    """Measure how much each word of a query and a document adds to their cosine, by taking it out.

    A `document` is a `_source`, or the text of the model's first field. Raises `InvalidInput` if either has no
    features.
    """
    fields = encoder.manifest.fields
    texts = encoder.texts_of(document)
    [query_vector] = encoder.encode_queries([query])
    [document_vector] = encoder.encode_documents([document])
    if not query_vector.any():
        raise InvalidInput("The query has no letter, digit or symbol, so the model has nothing to match.")
    if not document_vector.any():
        raise InvalidInput(f"The document has no letter, digit or symbol in the model's fields: {', '.join(fields)}.")
    return Explanation(
        cosine=float(query_vector @ document_vector),
        query=_words(encoder, "query", ["query"], [query], document_vector),
        document=_words(encoder, "document", fields, texts, query_vector),
    )


def _words(encoder: Encoder, side: Side, names: Sequence[str], texts: Sequence[str], other: Floats) -> list[Word]:
    """The effect of each word of one side on its cosine with `other`, the other side's vector."""
    words_by_field = [encoder.hashing.words(text) for text in texts]
    places = []
    variants = []
    for field, words in enumerate(words_by_field):
        for position in range(min(len(words), MAX_WORDS)):
            variant = list(texts)
            variant[field] = " ".join(words[:position] + words[position + 1 :])
            variants.append(variant)
            places.append((field, position))

    vectors = encoder.encode_fields(side, [texts, *variants])
    whole_cosine, *variant_cosines = (vectors @ other).tolist()
    winners = encoder.winners(side, texts) if encoder.manifest.towers[side].convolution else None

    explained = []
    for (field, position), cosine in zip(places, variant_cosines, strict=True):
        wins = None if winners is None else int(np.sum(winners[field] == position))
        explained.append(Word(names[field], words_by_field[field][position], whole_cosine - cosine, wins))
    return explained
