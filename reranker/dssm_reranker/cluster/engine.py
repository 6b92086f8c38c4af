"""All that differs between OpenSearch and Elasticsearch."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

from dssm_reranker.errors import Unsupported

Json = dict[str, Any]

SERVERLESS = "Serverless collections and projects are not supported, since they lack the cluster APIs that dssm needs."
TOO_OLD = "This OpenSearch is older than 2.9, the first that dssm supports. Upgrade it."


class Engine(Protocol):
    """Says what one kind of search engine supports, and how it spells k-NN fields and queries."""

    name: ClassVar[str]
    has_search_pipelines: ClassVar[bool]
    plain_search: ClassVar[Mapping[str, str]]
    """The parameters with which a search passes the plugin and every search pipeline by. Any node takes them."""
    copies: ClassVar[Sequence[str]]
    """The preferences that between them reach a shard's primary and a replica, if there are such."""
    partial_source: ClassVar[Mapping[str, Sequence[str]]]
    """Settings, and the values with which an index doesn't store the `_source` that it was given."""
    knn_plugin: ClassVar[str | None]
    """The plugin that k-NN needs, unless it is built in."""
    knn_settings: ClassVar[Mapping[str, str]]
    """What an index must be created with, to take `knn_mapping`."""

    def knn_mapping(self, dimensions: int) -> Json:
        """Builds the mapping of a field of int8 vectors, indexed by cosine."""

    def knn_query(self, field: str, vector: Sequence[int], count: int) -> Json:
        """Builds a query that matches at least the `count` nearest documents."""


class OpenSearchEngine:
    """Implements `Engine` for OpenSearch, where k-NN is a plugin."""

    name: ClassVar[str] = "OpenSearch"
    has_search_pipelines: ClassVar[bool] = True
    plain_search: ClassVar[Mapping[str, str]] = {"search_pipeline": "_none"}
    copies: ClassVar[Sequence[str]] = ("_primary_first", "_replica_first")
    partial_source: ClassVar[Mapping[str, Sequence[str]]] = {"index.derived_source.enabled": ["true"]}
    knn_plugin: ClassVar[str | None] = "opensearch-knn"
    knn_settings: ClassVar[Mapping[str, str]] = {"index.knn": "true"}

    def knn_mapping(self, dimensions: int) -> Json:
        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        return {"type": "knn_vector", "dimension": dimensions, "data_type": "byte", "method": method}

    def knn_query(self, field: str, vector: Sequence[int], count: int) -> Json:
        return {"knn": {field: {"vector": vector, "k": count}}}


class ElasticsearchEngine:
    """Implements `Engine` for Elasticsearch, which has no search pipelines."""

    name: ClassVar[str] = "Elasticsearch"
    has_search_pipelines: ClassVar[bool] = False
    plain_search: ClassVar[Mapping[str, str]] = {"stats": "dssm-plain"}
    copies: ClassVar[Sequence[str]] = ()
    partial_source: ClassVar[Mapping[str, Sequence[str]]] = {
        "index.mapping.source.mode": ["synthetic", "disabled", "columnar_stored"],
        "index.mode": ["logsdb", "time_series", "columnar", "logsdb_columnar"],
    }
    knn_plugin: ClassVar[str | None] = None
    knn_settings: ClassVar[Mapping[str, str]] = {}

    def knn_mapping(self, dimensions: int) -> Json:
        return {
            "type": "dense_vector",
            "dims": dimensions,
            "element_type": "byte",
            "index": True,
            "similarity": "cosine",
        }

    def knn_query(self, field: str, vector: Sequence[int], count: int) -> Json:
        return {"knn": {"field": field, "query_vector": vector, "num_candidates": count}}


def engine_of(greeting: Json) -> Engine:
    """Tells which engine this is, from its answer to `GET /`. Raises `Unsupported` for one that can't work.

    The version number can't tell: Amazon's OpenSearch can claim to be 7.10.
    """
    version = greeting.get("version", {})
    if version.get("build_flavor") == "serverless":
        raise Unsupported(SERVERLESS)
    if version.get("distribution") == "opensearch":
        major_and_minor = [int(part) for part in version["number"].split(".")[:2]]
        if major_and_minor < [2, 9]:
            raise Unsupported(TOO_OLD)
    return ElasticsearchEngine() if greeting.get("tagline") == "You Know, for Search" else OpenSearchEngine()


def engine_that_refuses(message: str) -> Engine:
    """Tells which engine this is from the wording of its refusal, since roles often leave out `GET /`."""
    return ElasticsearchEngine() if "is unauthorized for" in message else OpenSearchEngine()
