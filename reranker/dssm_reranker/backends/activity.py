"""What the nodes have done since each one started."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cache:
    """The state of the cache of the vectors that shards have encoded, summed over all nodes."""

    bytes: int
    limit_bytes: int
    vectors: int
    hits: int
    misses: int
    hit_rate: float | None
    evictions: int
    warming: bool


@dataclass(frozen=True)
class Activity:
    """What the plugin has done, summed over the whole cluster since each node started."""

    reranked: int
    skipped: dict[str, int]
    expanded: int
    """Searches that were allowed to gain documents."""
    rescued: int
    rescue_errors: int
    scored_hits: int
    missing_vectors: int
    over_budget: int
    """Hits that a search had no time left to encode."""
    restricted_hits: int
    """Hits that were encoded from only the fields that their user may see."""
    shard_errors: int
    embedded: int
    not_embedded: int
    query_seconds: float
    rescore_seconds: float
    embed_seconds: float
    model_bytes: int
    """The memory that models take on the node that holds most."""
    cache: Cache
