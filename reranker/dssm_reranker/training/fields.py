"""Chooses the fields that a model reads: those behind the team's search, or behind some names that the team gives."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.documents import read_texts, sample_keys
from dssm_reranker.cluster.indexes import Selection
from dssm_reranker.cluster.schema import Schema
from dssm_reranker.errors import InvalidInput
from dssm_reranker.query.template import QueryTemplate

_SAMPLE = 200
_MOST_FIELDS = 8
_MOST_CANDIDATES = 100
_LEAST_FILLED = 0.1
_TITLES = ("title", "name", "product_name", "product_title", "headline", "subject", "label")


class Chosen(NamedTuple):
    """The fields to read, the title first."""

    fields: list[str]
    notes: list[str]
    """Each names some text that is searched, and that the model won't read."""


def fields_for_search(cluster: Cluster, target: Selection, template: QueryTemplate | None) -> Chosen:
    """Chooses among the fields that a search seeks the query text in or, if its hits have none, among all."""
    schema = Schema.read(cluster, target.indexes)
    searched = schema.behind((template.place().fields if template else ()) or ["*"], text_only=True)
    joins = template.joins() if template else []
    hits = {"bool": {"should": joins}} if joins else None
    notes = []
    if searched.lost:
        notes.append(
            f"The model can't read {', '.join(searched.lost)}: the index neither stores it nor has it in _source."
        )

    fields = _with_words(cluster, target, searched.readable, hits)
    fields = fields or _with_words(cluster, target, schema.behind(["*"], text_only=True).readable, hits)
    if joins and fields:
        notes.append("The model reads each hit's own text. That of its children or its parent counts through BM25.")
    elif joins:
        fields = _with_words(cluster, target, searched.readable)
        notes.append("The hits have no text of their own, so they will be ranked by BM25 and their clicks alone.")
    if not fields:
        advice = " ".join([*notes, "Give `fields` those to read."])
        raise InvalidInput(f"No document in {target.name!r} has words in a text field that can be read. {advice}")
    return Chosen(fields, notes)


def fields_behind(cluster: Cluster, target: Selection, names: Sequence[str]) -> list[str]:
    """Replaces each name by the fields that hold its text. One that leads to none stays, for a check to refuse."""
    schema = Schema.read(cluster, target.indexes)
    fields = []
    for name in names:
        behind = schema.behind([name], text_only="*" in name).readable
        if len(behind) > 1:
            behind = _with_words(cluster, target, behind)
        fields += [name] if name in behind or not behind else behind
    return list(dict.fromkeys(fields))


def stand_for(schema: Schema, names: Sequence[str], fields: Sequence[str]) -> bool:
    """Tells whether `fields_behind` may have given these fields for these names, whatever documents it drew."""
    rest = list(fields)
    for name in names:
        behind = {name, *schema.behind([name]).readable}
        if behind.isdisjoint(fields):
            return False
        while rest and rest[0] in behind:
            del rest[0]
    return not rest


def _with_words(cluster: Cluster, target: Selection, candidates: Sequence[str], among: Json | None = None) -> list[str]:
    """Keeps the fields in which a sample of the documents has words, the likeliest title first."""
    candidates = sorted(candidates, key=lambda field: (not _is_named_as_title(field), field))[:_MOST_CANDIDATES]
    documents = read_texts(cluster, target, sample_keys(cluster, target, _SAMPLE, among), candidates).values()
    documents_with_text = sum(map(any, documents))
    values = {}
    for position, field in enumerate(candidates):
        with_words = [document[position] for document in documents if _has_words(document[position])]
        if with_words and len(with_words) >= _LEAST_FILLED * documents_with_text:
            values[field] = with_words

    def unlike_a_title(field: str) -> tuple[bool, bool, bool, float]:
        words = fmean(len(value.split()) for value in values[field])
        is_distinct = len(set(values[field])) > documents_with_text / 2
        return field.lower() not in _TITLES, not _is_named_as_title(field), not is_distinct or words < 1.5, words

    return sorted(values, key=unlike_a_title)[:_MOST_FIELDS]


def _is_named_as_title(field: str) -> bool:
    return field.rpartition(".")[2].lower() in _TITLES


def _has_words(text: str) -> bool:
    """An id, a date or an address has none."""
    return any(word.strip(".,;:!?()'\"。、").isalpha() for word in text.split()) or not text.isascii()
