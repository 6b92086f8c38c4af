"""Reads documents, by id or at random, wherever they are routed."""

from collections.abc import Iterable, Sequence

from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.text.field_text import field_texts
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Selection
from dssm_reranker.errors import DssmError

_BATCH = 1000


def read_texts(
    cluster: Cluster, target: Selection, ids: Iterable[str], fields: Sequence[str], progress: Progress = SILENT
) -> dict[str, list[str]]:
    """The text of each of `fields`, for those of `ids` that exist."""
    wanted = sorted(set(ids))
    texts: dict[str, list[str]] = {}
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        # An id can be in several indexes, so there may be more hits than ids.
        size = min(len(batch) * len(target.indexes), 10_000)
        body = {"query": {"ids": {"values": batch}}, "size": size, "_source": list(fields) or False}
        answer = cluster.plain_search(target.name, body, allow_partial_search_results=False)
        for hit in answer["hits"]["hits"]:
            texts.setdefault(hit["_id"], field_texts(hit.get("_source", {}), fields))
        progress.advance("Reading documents", start + len(batch), len(wanted))
    return texts


def sample_ids(cluster: Cluster, target: Selection, size: int) -> set[str]:
    """The same ones each time, while the index doesn't change."""
    ids: set[str] = set()
    shuffled = {"function_score": {"random_score": {"seed": 0, "field": "_seq_no"}, "boost_mode": "replace"}}
    body: Json = {"query": shuffled, "sort": ["_score", "_doc"], "_source": False, "track_total_hits": False}
    while (page := min(_BATCH, size - len(ids))) > 0:
        hits = cluster.plain_search(target.name, body | {"size": page})
        ids.update(hit["_id"] for hit in hits["hits"]["hits"])
        if len(hits["hits"]["hits"]) < page:
            break
        body["search_after"] = hits["hits"]["hits"][-1]["sort"]
    return ids


def check_ids_match(
    cluster: Cluster,
    target: Selection,
    ids: Iterable[str],
    origin: str,
    progress: Progress,
    advice: str = "Each id must be a document's _id.",
) -> set[str]:
    """Returns those of `ids` that are in the index. A few may be missing, since documents come and go."""
    wanted = set(ids)
    found = set(read_texts(cluster, target, wanted, ()))
    if len(found) < len(wanted) / 10:
        answer = cluster.plain_search(target.name, {"size": 3, "_source": False})
        theirs = [hit["_id"] for hit in answer["hits"]["hits"]]
        raise DssmError(
            f"Only {len(found):,} of the {len(wanted):,} document ids in {origin} are in {target.name!r}. It has ids "
            f"like {sorted(wanted - found)[:3]}, and the index has {theirs or 'no documents'}. {advice}"
        )
    if absent := len(wanted - found):
        progress.note(f"{absent:,} of the {len(wanted):,} documents in {origin} are not in {target.name!r}.")
    return found


def ids_by_field(cluster: Cluster, target: Selection, field: str, values: Sequence[str]) -> dict[str, str]:
    """The `_id` of the document that has each of `values` in `field`."""
    ids: dict[str, str] = {}
    for start in range(0, len(values), _BATCH):
        batch = set(values[start : start + _BATCH])
        body = {"query": {"terms": {field: [*batch]}}, "size": 10_000, "_source": False, "docvalue_fields": [field]}
        for hit in cluster.plain_search(target.name, body)["hits"]["hits"]:
            ids |= dict.fromkeys(batch.intersection(map(str, hit.get("fields", {}).get(field, []))), hit["_id"])
    if len(ids) < len(values) / 10:
        raise DssmError(
            f"Only {len(ids):,} of the log's {len(values):,} document ids, such as {values[0]!r}, are in the field "
            f"{field!r} of {target.name!r}. Give --id-field the keyword field that holds them."
        )
    return ids
