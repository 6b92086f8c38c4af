"""Finds documents by their keys. KeyQueries.java is its twin.

A document's key is its smallest value in the id field, or else its `_id`. A product's variants have the same key.
"""

from collections.abc import Sequence

from dssm_reranker.cluster.connection import Json


def having_keys(id_field: str | None, keys: Sequence[str]) -> Json:
    """Builds the filter for the documents with these keys. Unlike a term, it can't fail on a key that is no number."""
    by_id = {"ids": {"values": list(keys)}}
    if id_field is None:
        return by_id

    without_a_value = {"bool": {"filter": by_id, "must_not": {"exists": {"field": id_field}}}}
    by_value = [{"match": {id_field: {"query": key, "operator": "and", "lenient": True}}} for key in keys]
    return {"bool": {"should": [without_a_value, *by_value]}}


def showing_keys(id_field: str | None) -> Json:
    """Gives what a search must ask for, so that `key_of` can read its hits."""
    return {"docvalue_fields": [id_field]} if id_field else {}


def key_of(hit: Json, id_field: str | None) -> str:
    """Reads a hit's key."""
    values = hit.get("fields", {}).get(id_field) if id_field else None
    return str(values[0] if values else hit["_id"])
