"""Tells whether judgments name their documents by key or by `_id`."""

from collections.abc import Sequence
from dataclasses import replace

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.clicks.logs.ubi import OBJECT_ID_ADVICE
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import check_names_match, count_values
from dssm_reranker.cluster.indexes import Selection
from dssm_reranker.data.judgments import JudgedQuery, judged_documents

_LEEWAY = 0.9
"""A number can be both a product's key and another product's `_id`, so `_id`s must find clearly more to be chosen."""


def id_field_of(cluster: Cluster, target: Selection, queries: Sequence[JudgedQuery], usual: str | None) -> str | None:
    """Gives the field that the judgments say they use. If they don't, it is the `usual` one if that has their ids."""
    named = next((query.id_field for query in queries if query.id_field), None)
    if named or not usual:
        return named
    names = judged_documents(queries)
    by_key, by_id = (count_values(cluster, target.keyed_by(field), names) for field in (usual, None))
    return usual if by_key >= _LEEWAY * by_id else None


def keys_of_log(cluster: Cluster, target: Selection, names: Sequence[str]) -> dict[str, str]:
    """Gives the key of each document that a whole log names. Raises `InvalidInput` if hardly any is in the index."""
    advice = f"Give `id_field` the field that holds the log's ids. {OBJECT_ID_ADVICE}"
    return check_names_match(cluster, target, names, "the log", SILENT, advice)


def by_key(
    cluster: Cluster, target: Selection, queries: Sequence[JudgedQuery], origin: object, progress: Progress
) -> tuple[list[JudgedQuery], set[str]]:
    """Renames the judged documents by the target's keys, and lists those that it has. A key gets its best grade.

    Raises `InvalidInput` if hardly any is in the index.
    """
    keys = check_names_match(cluster, target, judged_documents(queries), str(origin), progress)
    if all(name == key for name, key in keys.items()):
        return list(queries), set(keys)

    renamed = []
    for query in queries:
        worst_first = sorted(query.grades, key=query.grades.__getitem__)
        grades = {keys.get(name, name): query.grades[name] for name in worst_first}
        usage = {keys.get(name, name): query.usage[name] for name in worst_first if name in query.usage}
        renamed.append(replace(query, grades=grades, usage=usage))
    return renamed, set(keys.values())
