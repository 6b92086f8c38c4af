"""Reads documents, by id or at random, wherever they are routed."""

from collections.abc import Iterable, Iterator, Sequence

from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.text.field_text import field_texts
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Selection
from dssm_reranker.errors import InvalidInput

_BATCH = 1000
_MAX_HITS = 10_000
"""The most that one search asks for, even if its indexes allow more."""


def read_texts(
    cluster: Cluster, target: Selection, ids: Iterable[str], fields: Sequence[str], progress: Progress = SILENT
) -> dict[str, list[str]]:
    """Reads the text of each of `fields`, by document id. An id that no document has is left out."""
    texts: dict[str, list[str]] = {}
    for id, hit in _hits_having(cluster, target, "_id", ids, {"_source": list(fields) or False}, progress):
        texts.setdefault(id, field_texts(hit.get("_source", {}), fields))
    return texts


def read_numbers(
    cluster: Cluster, target: Selection, ids: Iterable[str], fields: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Reads each numeric field's value by document id, as a search sees it. Of several values, that is the smallest."""
    numbers: dict[str, dict[str, float]] = {field: {} for field in fields}
    if fields:
        for id, hit in _hits_having(cluster, target, "_id", ids, {"_source": False, "docvalue_fields": list(fields)}):
            for field in numbers.keys() & hit.get("fields", {}).keys():
                numbers[field].setdefault(id, float(min(hit["fields"][field])))
    return numbers


def read_values(cluster: Cluster, target: Selection, ids: Iterable[str], field: str) -> dict[str, str]:
    """Reads a field's doc value by document id. A document that has none is left out."""
    hits = _hits_having(cluster, target, "_id", ids, {"_source": False, "docvalue_fields": [field]})
    return {id: value for id, hit in hits for value in _values_of(hit, field)[:1]}


def _hits_having(
    cluster: Cluster, target: Selection, field: str, values: Iterable[str], parts: Json, progress: Progress = SILENT
) -> Iterator[tuple[str, Json]]:
    """Each of `values` that is found in `field`, once with each hit that has it. `parts` says what a hit holds."""
    wanted = sorted(set(values))
    size = min(_MAX_HITS, target.max_hits)
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        pending = set(batch)
        while pending:
            body = {"query": {"terms": {field: sorted(pending)}}, "size": size, **parts}
            hits = cluster.plain_search(target.name, body, allow_partial_search_results=False)["hits"]["hits"]
            found = set()
            for hit in hits:
                for value in pending.intersection(_values_of(hit, field)):
                    found.add(value)
                    yield value, hit
            # Several documents can have one value, even one id, so a full page may have left other values out.
            if len(hits) < size or not found:
                break
            pending -= found
        progress.advance("Reading documents", start + len(batch), len(wanted))


def _values_of(hit: Json, field: str) -> list[str]:
    if field == "_id":
        return [hit["_id"]]
    return [str(value) for value in hit.get("fields", {}).get(field, [])]


def sample_ids(cluster: Cluster, target: Selection, size: int) -> set[str]:
    """Draws up to `size` document ids at random. They are the same each time, while the index doesn't change."""
    ids: set[str] = set()
    shuffled = {"function_score": {"random_score": {"seed": 0, "field": "_seq_no"}, "boost_mode": "replace"}}
    body: Json = {"query": shuffled, "sort": ["_score", "_doc"], "_source": False, "track_total_hits": False}
    while len(ids) < size:
        page_size = min(_BATCH, target.max_hits, size - len(ids))
        hits = cluster.plain_search(target.name, body | {"size": page_size})["hits"]["hits"]
        ids.update(hit["_id"] for hit in hits)
        if len(hits) < page_size:
            break
        body["search_after"] = hits[-1]["sort"]
    return ids


def check_ids_match(
    cluster: Cluster,
    target: Selection,
    ids: Iterable[str],
    origin: str,
    progress: Progress,
    advice: str = "Each id must be a document's _id.",
) -> set[str]:
    """Checks that the ids from `origin`, such as a file, are this index's, and returns those that are in it.

    A few may be missing, since documents come and go. Raises `InvalidInput` if less than a tenth are found.
    """
    wanted = set(ids)
    found = set(read_texts(cluster, target, wanted, ()))
    missing = wanted - found
    if len(found) < len(wanted) / 10:
        answer = cluster.plain_search(target.name, {"size": 3, "_source": False})
        indexed_ids = [hit["_id"] for hit in answer["hits"]["hits"]]
        raise InvalidInput(
            f"Only {len(found):,} of the {len(wanted):,} document ids in {origin} are in {target.name!r}. It has ids "
            f"like {sorted(missing)[:3]}, and the index has {indexed_ids or 'no documents'}. {advice}"
        )
    if missing:
        progress.note(f"{len(missing):,} of the {len(wanted):,} documents in {origin} are not in {target.name!r}.")
    return found


def ids_by_field(cluster: Cluster, target: Selection, field: str, values: Sequence[str]) -> dict[str, str]:
    """Finds the `_id` of the document that has each of `values` in `field`.

    Raises `InvalidInput` if less than a tenth are found.
    """
    hits = _hits_having(cluster, target, field, values, {"_source": False, "docvalue_fields": [field]})
    ids = {value: hit["_id"] for value, hit in hits}
    if len(ids) < len(values) / 10:
        raise InvalidInput(
            f"Only {len(ids):,} of the log's {len(values):,} document ids, such as {values[0]!r}, are in the field "
            f"{field!r} of {target.name!r}. Give `id_field` the keyword field that holds them."
        )
    return ids
