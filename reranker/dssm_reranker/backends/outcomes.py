"""Has an index count how its searches fare under each model, and tells when most of them are skipped.

Each search joins a group of the index's own search stats. So the counts belong to one index, and can be read in both
modes. Reranker.java names the same groups.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index, joined
from dssm_reranker.errors import NotPermitted
from dssm_reranker.query.skip import REMEDIES

RERANKED = "reranked"
OUTCOMES = (RERANKED, *REMEDIES)
_FEWEST_SEARCHES = 10
_BROWSING = ("no_words", "sort")
_MOST_BROWSING = 0.8
"""Users who browse type nothing, or sort by a field. That is a problem only if hardly any other search is left."""


def stats_group(model: str, outcome: str) -> str:
    """Names the group of the searches that had this outcome while a model served."""
    return f"dssm-{model}-{outcome}"


def problems(cluster: Cluster, indexes: Sequence[Index], model: str) -> Iterator[str]:
    """Says so if most searches have been skipped under a model, with the commonest reason and its remedy."""
    try:
        skipped = _count(cluster, indexes, model)
    except NotPermitted:
        yield "Skipped searches can't be counted. Give your role indices:monitor/stats on the index."
        return
    reranked = skipped.pop(RERANKED, 0)
    if skipped.total() < _MOST_BROWSING * (skipped.total() + reranked):
        skipped = Counter({reason: count for reason, count in skipped.items() if reason not in _BROWSING})
    if skipped.total() > reranked and skipped.total() >= _FEWEST_SEARCHES:
        [(reason, _)] = skipped.most_common(1)
        share = skipped.total() / (skipped.total() + reranked)
        yield f"{share:.0%} of searches are skipped, most as {reason}: {REMEDIES[reason]}."


def _count(cluster: Cluster, indexes: Sequence[Index], model: str) -> Counter[str]:
    """A search is counted once on each shard that it reaches."""
    prefix = stats_group(model, "")
    stats = cluster.request("GET", joined(indexes), "_stats", "search", groups=f"{prefix}*")
    groups = stats["_all"]["total"].get("search", {}).get("groups", {})
    return Counter({name.removeprefix(prefix): group["query_total"] for name, group in groups.items()})
