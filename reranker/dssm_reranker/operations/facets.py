"""Finds an index's facets: the fields in which a search picks a value, such as a brand, and seeks no query text."""

from collections.abc import Sequence

from dssm_encoder.text.field_text import field_texts
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.mappings import walk_mapping
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.vector_mapping import read_mappings

_TEXT_TYPES = ("text", "match_only_text", "search_as_you_type")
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
    of_text: set[str] = set()
    of_values: set[str] = set()
    for mapping in read_mappings(cluster, target.indexes).values():
        for path, field in walk_mapping(mapping):
            if holds_text(field):
                of_text.add(path)
            elif field.get("type") in _VALUE_TYPES:
                of_values.add(path)

    first_values = _values(cluster, target, sorted(of_text)[:_MAX_FIELDS], _FIRST_LOOK)
    short = [field for field, values in first_values.items() if all(len(v.split()) <= 4 * _MAX_WORDS for v in values)]
    repeating = {field for field, values in _values(cluster, target, short, _SAMPLE).items() if _are_labels(values)}
    return repeating | set(sorted(of_values - of_text)[:_MAX_FIELDS])


def holds_text(field: Json) -> bool:
    """Tells from a field's mapping whether it, or one of its multi-fields, is analysed as text."""
    forms = (field, *field.get("fields", {}).values())
    return any(form.get("type") in _TEXT_TYPES for form in forms)


def _are_labels(values: Sequence[str]) -> bool:
    words = sum(len(value.split()) for value in values)
    return 0 < words <= _MAX_WORDS * len(values) and len(set(values)) <= _MAX_DISTINCT_SHARE * len(values)


def _values(cluster: Cluster, target: Target, fields: Sequence[str], documents: int) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {field: [] for field in fields}
    if not fields:
        return values
    size = min(documents, target.max_hits)
    body = {"query": _SHUFFLED, "size": size, "_source": list(fields), "terminate_after": 100 * _SAMPLE}
    for hit in cluster.plain_search(target.name, body)["hits"]["hits"]:
        for field, text in zip(fields, field_texts(hit.get("_source", {}), fields), strict=True):
            if text:
                values[field].append(text)
    return values
