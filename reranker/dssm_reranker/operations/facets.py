"""Finds an index's facets: the fields in which a search picks a value, such as a brand, and seeks no query text."""

from collections.abc import Sequence

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.schema import TEXT_TYPES, Schema
from dssm_reranker.deployment.target import Target

_VALUE_TYPES = ("keyword", "constant_keyword", "boolean")
_FIRST_LOOK = 20
"""So many documents show which fields are short. Only those are read from more, since others can be huge."""
_SAMPLE = 1000
_MAX_WORDS = 2
"""In a facet's value, on average."""
_MAX_DISTINCT_SHARE = 0.5
_MAX_FIELDS = 100
_SHUFFLED = {"function_score": {"random_score": {}, "boost_mode": "replace"}}


def find_facets(cluster: Cluster, target: Target) -> set[str]:
    """Finds the fields that hold whole values, and the text fields whose values are short and keep coming back."""
    schema = Schema.read(cluster, target.indexes)
    of_text = schema.fields_of(TEXT_TYPES)
    first_values = _values(cluster, target, schema, sorted(of_text)[:_MAX_FIELDS], _FIRST_LOOK)
    short = [field for field, values in first_values.items() if all(len(v.split()) <= 4 * _MAX_WORDS for v in values)]
    sampled = _values(cluster, target, schema, short, _SAMPLE)
    repeating = {field for field, values in sampled.items() if _are_labels(values)}
    labels = repeating | set(sorted(schema.fields_of(_VALUE_TYPES) - of_text)[:_MAX_FIELDS])
    return labels | schema.aliases_of(labels)


def _are_labels(values: Sequence[str]) -> bool:
    words = sum(len(value.split()) for value in values)
    return 0 < words <= _MAX_WORDS * len(values) and len(set(values)) <= _MAX_DISTINCT_SHARE * len(values)


def _values(
    cluster: Cluster, target: Target, schema: Schema, fields: Sequence[str], documents: int
) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {field: [] for field in fields}
    if not fields:
        return values
    size = min(documents, target.max_hits)
    layout = schema.layout(fields)
    body = {"query": _SHUFFLED, "size": size, "terminate_after": 100 * _SAMPLE} | layout.showing(fields)
    for hit in cluster.plain_search(target.name, body)["hits"]["hits"]:
        for field, text in zip(fields, layout.texts_in(hit, fields), strict=True):
            if text:
                values[field].append(text)
    return values
