"""Finds the field that holds a document's key, from the log's ids and the search's `collapse`."""

from dssm_encoder.progress import SILENT
from dssm_reranker.backends.preflight import usable_id_fields
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.clicks.logs.reading import read_logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import LEAST_FOUND, count_values
from dssm_reranker.data.database import read_column, temporary_database
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import InvalidInput
from dssm_reranker.query.template import QueryTemplate

_MOST_CLICKED = "SELECT doc FROM results WHERE clicks > 0 GROUP BY doc ORDER BY sum(clicks) DESC, doc LIMIT 200"
_MOST_FIELDS = 100
_AS_GOOD = 0.9


def find_id_field(cluster: Cluster, target: Target, template: QueryTemplate | None, logs: Logs | None) -> str | None:
    """Gives the field that has the log's ids. For `_id`s, or no log, it is what the search collapses by.

    Returns None if `_id` is the best key.
    """
    usable = usable_id_fields(cluster, target.indexes)
    collapsed = template.body.get("collapse", {}).get("field") if template else None
    collapsed = collapsed if collapsed in usable else None
    names = _clicked_names(cluster, logs)
    if not names:
        return collapsed

    candidates = dict.fromkeys([collapsed, None, *usable[:_MOST_FIELDS]])
    found = {field: count_values(cluster, target.keyed_by(field), names) for field in candidates}
    most = max(found.values())
    if most < LEAST_FOUND * len(names):
        return collapsed
    best = next(field for field, count in found.items() if count >= _AS_GOOD * most)
    # A log's `_id`s are turned into keys only where they can't be mistaken for keys.
    return best or (collapsed if found[collapsed] < LEAST_FOUND * len(names) else None)


def _clicked_names(cluster: Cluster, logs: Logs | None) -> list[str]:
    if logs is None:
        return []
    with temporary_database() as db:
        try:
            read_logs(db, logs, cluster, ("query", "doc_id"), SILENT)
        except InvalidInput:  # It may need keys that the team has yet to add, and `retrain` says which.
            return []
        return read_column(db, _MOST_CLICKED)
