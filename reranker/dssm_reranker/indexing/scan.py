"""Reads documents' text and vectors, to tell in Python which are outdated. OutdatedQuery.java is its twin."""

import base64
import contextlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from dssm_encoder import stored_vector
from dssm_encoder.errors import DssmError
from dssm_encoder.field_text import field_texts
from dssm_reranker.cluster import Cluster, Json, reason
from dssm_reranker.deployment import DeployedModel, Deployment
from dssm_reranker.embedding import KNN, VECTORS, fields_of, key_of
from dssm_reranker.indexes import Index, joined

PAGE = 500
_KEEP = "10m"


class Incomplete(DssmError):
    """Some shards did not answer."""


@dataclass(frozen=True, slots=True)
class Document:
    address: Json
    """What a bulk action needs to reach this version of it, and no later one."""
    source: Json
    indexed: Sequence[str]
    """Those of our fields that the index has a value in. The source can have more, or, with k-NN, fewer."""

    @property
    def vectors(self) -> Json:
        held = self.source.get(VECTORS)
        return held if isinstance(held, dict) else {}

    def is_outdated(self, model: DeployedModel, *, knn: bool) -> bool:
        texts = field_texts(self.source, model.fields)
        if model.vector_field not in self.indexed:
            return any(texts)
        try:
            packed = base64.b64decode(self.vectors[key_of(model.vector_field)])
        except (KeyError, TypeError, ValueError):
            return True
        if knn and model.vector_field + KNN not in self.indexed and stored_vector.values(packed):
            return True
        return not stored_vector.is_fresh(packed, texts, model.dimensions)


def pages(
    cluster: Cluster,
    indexes: Sequence[Index],
    deployment: Deployment,
    among: Json,
    *,
    retired: Sequence[str] = (),
    size: int = PAGE,
    slice: tuple[int, int] = (0, 1),
) -> Generator[list[Document], None, None]:
    """The documents that match `among`, as they were at the start. `slice` is one part, and the number of parts."""
    named = [{"exists": {"field": field, "_name": field}} for field in sorted({*fields_of(deployment), *retired})]
    body: Json = {
        "query": {"bool": {"filter": among, "should": named}},
        "_source": sorted({VECTORS, *(field for model in deployment.models for field in model.fields)}),
        "sort": "_doc",
        "size": size,
        "seq_no_primary_term": True,
    }
    if slice[1] > 1:
        body["slice"] = {"id": slice[0], "max": slice[1]}
    answer = cluster.plain_search(joined(indexes), body, scroll=_KEEP)
    try:
        while hits := whole(answer, indexes)["hits"]["hits"]:
            yield [Document(_address(hit), hit.get("_source", {}), hit.get("matched_queries", ())) for hit in hits]
            onward = {"scroll": _KEEP, "scroll_id": answer["_scroll_id"]}
            answer = cluster.request("POST", "_search", "scroll", body=onward)
    finally:
        with contextlib.suppress(DssmError):
            cluster.request("DELETE", "_search", "scroll", body={"scroll_id": answer.get("_scroll_id")})


def whole(answer: Json, indexes: Sequence[Index]) -> Json:
    shards = answer["_shards"]
    if shards["successful"] < shards["total"] or answer["timed_out"]:
        cause = reason(shards["failures"][0]) if shards.get("failures") else "some shards did not answer"
        raise Incomplete(f"Could not read the documents in {joined(indexes)}: {cause}. Check GET _cluster/health.")
    return answer


def _address(hit: Json) -> Json:
    routing = {"routing": hit["_routing"]} if "_routing" in hit else {}
    version = {"if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}
    return {"_index": hit["_index"], "_id": hit["_id"], **routing, **version}
