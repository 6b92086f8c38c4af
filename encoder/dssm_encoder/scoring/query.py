"""All that a model makes of one query text. EncodedQuery.java is its twin."""

from dataclasses import dataclass

from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text.signature import Probes


@dataclass(frozen=True, slots=True)
class EncodedQuery:
    """Holds the query's side of each signal, which is worked out once and sent to the shards."""

    text: str
    vector: Floats
    probes: Probes
    """What its coverage is read by. It is empty if the model's vectors have no signatures."""
    clicked: dict[str, float]
    """The documents that were chosen for it, each with its signal."""
    min_cosine: float
    """How near its neighbours are, at least."""
    base_score: float
    """What a document that expansion adds starts from."""
