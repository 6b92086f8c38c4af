"""Where an application puts the query text in its searches. TextPlace.java reads the same record."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, ConfigDict

from dssm_reranker.cluster.schema import IN_SOURCE, Layout
from dssm_reranker.query.clause import Clause
from dssm_reranker.query.sought import Sought, overlap, sought_in

PROBE_WORDS = ("dssmone", "dssmtwo", "dssmthree")
PROBE = " ".join(PROBE_WORDS)
"""A query text that no search holds by itself."""


class Constant(BaseModel):
    """A text that every search seeks, whatever the user typed."""

    model_config = ConfigDict(frozen=True)

    text: str
    fields: tuple[str, ...]
    boost: float
    required: bool

    @property
    def sought(self) -> Sought:
        """The same, in the form in which a search's texts are listed."""
        return Sought(self.text, frozenset(self.fields), self.boost, self.required)


class TextPlace(BaseModel):
    """What the team's query.json and index show of where the query text goes. By default, nothing is known."""

    model_config = ConfigDict(frozen=True)

    fields: tuple[str, ...] = ()
    boost: float = 1
    required: bool = True
    before: str = ""
    after: str = ""
    """Words that the application puts around the query text."""
    constants: tuple[Constant, ...] = ()
    facets: tuple[str, ...] = ()
    """Fields in which a search picks a value, such as a brand. What is sought only there is not the query text."""
    layout: Layout = IN_SOURCE

    @classmethod
    def of(cls, probed: Clause, facets: Iterable[str] = (), layout: Layout = IN_SOURCE) -> Self:
        """Learns from a query that was filled with `PROBE`. `facets` are those that the index's documents show."""
        texts = list(sought_in(probed))
        probes = [text for text in texts if any(word in text.text for word in PROBE_WORDS)]
        others = [text for text in texts if text not in probes]
        fields = sorted({field for probe in probes for field in probe.fields})
        facet_fields = set(facets)
        if all(overlap([field], facet_fields) and "*" not in field for field in fields):
            facet_fields = {facet for facet in facet_fields if not overlap([facet], fields)}
        for other in others:
            facet_fields.update(field for field in other.fields if not overlap([field], fields))
        with_words_around = next((probe for probe in probes if PROBE in probe.key != PROBE), None)
        before, _, after = with_words_around.text.partition(PROBE) if with_words_around else ("", "", "")
        return cls(
            fields=tuple(fields),
            boost=max((probe.boost for probe in probes), default=1),
            required=any(probe.required for probe in probes),
            before=before,
            after=after,
            constants=tuple(_as_constant(other) for other in others),
            facets=tuple(sorted(facet_fields)),
            layout=layout,
        )

    @property
    def sought(self) -> Sought:
        """How the query text is sought, over all of its clauses."""
        return Sought("", frozenset(self.fields), self.boost, self.required)


UNKNOWN = TextPlace()


def _as_constant(text: Sought) -> Constant:
    return Constant(text=text.text, fields=tuple(sorted(text.fields)), boost=text.boost, required=text.required)
