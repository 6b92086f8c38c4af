"""Reads documents, by key or at random, wherever they are routed. Of a product's variants, one stands for all."""

from collections.abc import Iterable, Iterator, Sequence

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Selection
from dssm_reranker.cluster.keys import having_keys, key_of, showing_keys
from dssm_reranker.cluster.schema import IN_SOURCE, Schema
from dssm_reranker.errors import InvalidInput

_BATCH = 1000
_KEYS_IN_A_BATCH = 500
"""Each takes a clause, and an engine may allow no more than 1,024."""
_MAX_HITS = 10_000
"""The most that one search asks for, even if its indexes allow more."""
LEAST_FOUND = 0.1
"""Documents come and go, but with a smaller share than this the names are of another kind."""


def read_texts(
    cluster: Cluster, target: Selection, keys: Iterable[str], fields: Sequence[str], progress: Progress = SILENT
) -> dict[str, list[str]]:
    """Reads the text of each of `fields`, by key. A key that no document has is left out."""
    layout = Schema.read(cluster, target.indexes).layout(fields) if fields else IN_SOURCE
    hits = _hits(cluster, target, keys, showing=layout.showing(fields), progress=progress)
    return {key: layout.texts_in(hit, fields) for key, hit in hits}


def read_numbers(
    cluster: Cluster, target: Selection, keys: Iterable[str], fields: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Reads each numeric field's value by key, as a search sees it. Of several values, that is the smallest."""
    numbers: dict[str, dict[str, float]] = {field: {} for field in fields}
    if fields:
        for key, hit in _hits(cluster, target, keys, doc_values=fields):
            for field in numbers.keys() & hit.get("fields", {}).keys():
                numbers[field][key] = float(min(hit["fields"][field]))
    return numbers


def read_values(cluster: Cluster, target: Selection, keys: Iterable[str], field: str) -> dict[str, str]:
    """Reads a field's doc value by key. A document that has none is left out."""
    hits = _hits(cluster, target, keys, doc_values=[field])
    return {key: value for key, hit in hits for value in _values_of(hit, field)[:1]}


def rekeyed(cluster: Cluster, target: Selection, keys: Iterable[str], id_field: str | None) -> dict[str, str]:
    """Gives the key that each of these documents has under another `id_field`. One that isn't found is left out."""
    hits = _hits(cluster, target, keys, doc_values=[id_field] if id_field else [])
    return {key: key_of(hit, id_field) for key, hit in hits}


def count_values(cluster: Cluster, target: Selection, names: Iterable[str]) -> int:
    """Counts the names that are values of the id field itself, or `_id`s if there is no such field."""
    hits = _hits(cluster, target, names)
    return sum(1 for _, hit in hits if not target.id_field or _values_of(hit, target.id_field))


def find_keys(cluster: Cluster, target: Selection, names: Iterable[str]) -> dict[str, str]:
    """Finds the key that each name stands for. The names are values of the id field or, if hardly any is, `_id`s."""
    names = set(names)
    keys = rekeyed(cluster, target, names, target.id_field)
    if target.id_field and len(keys) < LEAST_FOUND * len(names):
        return max(keys, rekeyed(cluster, target.keyed_by(None), names, target.id_field), key=len)
    return keys


def sample_keys(cluster: Cluster, target: Selection, size: int, among: Json | None = None) -> set[str]:
    """Draws the keys of `size` documents at random, of all or `among` a query's matches.

    They are the same each time, while the index doesn't change.
    """
    keys: set[str] = set()
    at_random = {"random_score": {"seed": 0, "field": "_seq_no"}, "boost_mode": "replace"}
    shuffled = {"function_score": {"query": among or {"match_all": {}}, **at_random}}
    body: Json = {"query": shuffled, "sort": ["_score", "_doc"], "_source": False, "track_total_hits": False}
    body |= showing_keys(target.id_field)
    for drawn in range(0, size, min(_BATCH, target.max_hits)):
        page_size = min(_BATCH, target.max_hits, size - drawn)
        hits = cluster.plain_search(target.name, body | {"size": page_size})["hits"]["hits"]
        keys.update(key_of(hit, target.id_field) for hit in hits)
        if len(hits) < page_size:
            break
        body["search_after"] = hits[-1]["sort"]
    return keys


def check_names_match(
    cluster: Cluster, target: Selection, names: Iterable[str], origin: str, progress: Progress, advice: str = ""
) -> dict[str, str]:
    """Checks that the names from `origin`, such as a file, are this index's, and gives the key of each that is.

    A few may be missing, since documents come and go. Raises `InvalidInput` if less than a tenth are found.
    """
    wanted = set(names)
    keys = find_keys(cluster, target, wanted)
    missing = wanted - keys.keys()
    if len(keys) < LEAST_FOUND * len(wanted):
        where = f"the field {target.id_field!r} of {target.name!r}" if target.id_field else repr(target.name)
        raise InvalidInput(
            f"Only {len(keys):,} of the {len(wanted):,} document ids in {origin} are in {where}. It has ids like "
            f"{sorted(missing)[:3]}, and the index has {sorted(sample_keys(cluster, target, 3)) or 'no documents'}. "
            + (advice or "Each id must be a document's _id, or its value in `id_field`.")
        )

    if missing:
        progress.note(f"{len(missing):,} of the {len(wanted):,} documents in {origin} are not in {target.name!r}.")
    return keys


def _hits(
    cluster: Cluster,
    target: Selection,
    keys: Iterable[str],
    *,
    showing: Json | None = None,
    doc_values: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Iterator[tuple[str, Json]]:
    """Yields each of `keys` that is found, with one hit that has it. Any of a hit's values in the id field will do."""
    id_field = target.id_field
    wanted = sorted(set(keys))
    size = min(_MAX_HITS, target.max_hits)
    shown = {"_source": False, "docvalue_fields": sorted({*doc_values, *filter(None, [id_field])})} | (showing or {})
    batch_size = _KEYS_IN_A_BATCH if id_field else _BATCH
    for start in range(0, len(wanted), batch_size):
        batch = wanted[start : start + batch_size]
        pending = set(batch)
        while pending:
            body = {"query": {"constant_score": {"filter": having_keys(id_field, sorted(pending))}}, "size": size}
            hits = cluster.plain_search(target.name, body | shown, allow_partial_search_results=False)["hits"]["hits"]
            sought = len(pending)
            for hit in hits:
                for key in pending.intersection(_values_of(hit, id_field) or [hit["_id"]]):
                    pending.remove(key)
                    yield key, hit

            # Several documents can have one key, even one id, so a full page may have left other keys out.
            if len(hits) < size or len(pending) == sought:
                break
        progress.advance("Reading documents", start + len(batch), len(wanted))


def _values_of(hit: Json, field: str | None) -> list[str]:
    return [str(value) for value in hit.get("fields", {}).get(field, [])]
