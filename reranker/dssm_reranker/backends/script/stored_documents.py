"""Reads documents' text and vectors, to tell in Python which are outdated. OutdatedDocuments.java is its twin."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.formats import stored_vector
from dssm_encoder.text.field_text import field_texts
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.pages import SIZE, Page, search_every_shard
from dssm_reranker.deployment.embedding import KNN, VECTORS, fields_of, key_of
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment


@dataclass(frozen=True, slots=True)
class Document:
    """As much of a document as is needed to check its vectors, and to make new ones."""

    address: Json
    """Its index, id and routing, as `_mget` and `_bulk` take them."""
    seq_no: int
    source: Json
    """Only the models' fields, and the vectors."""
    indexed: Sequence[str]
    """The vector fields that the index has a value in. The source can have more, or, with k-NN, fewer."""

    def is_outdated(self, model: DeployedModel, *, knn: bool) -> bool:
        """Tells whether the model's vector is missing, or was made from text that has changed since."""
        texts = field_texts(self.source, model.fields)
        if model.vector_field not in self.indexed:
            return any(texts)
        try:
            packed = base64.b64decode(self.source[VECTORS][key_of(model.vector_field)])
        except (KeyError, TypeError, ValueError):
            return True
        if knn and model.vector_field + KNN not in self.indexed and stored_vector.values(packed, model.dimensions):
            return True
        return not stored_vector.is_fresh(packed, self.address["_id"], texts, model.dimensions)


def read_documents(
    cluster: Cluster,
    page: Page,
    deployment: Deployment,
    *,
    among: Json = counting.EVERYTHING,
    retired: Sequence[str] = (),
) -> list[Document]:
    """Reads those documents of a page that match `among`. It also notes which of the `retired` fields each has."""
    vector_fields = sorted({*fields_of(deployment), *retired})
    # A hit lists the named clauses that it matches, and so the fields that it has.
    named_clauses = [{"exists": {"field": field, "_name": field}} for field in vector_fields]
    source_fields = {VECTORS}
    for model in deployment.models:
        source_fields.update(model.fields)
    body = {
        "query": {"bool": {"filter": [page.query, among], "should": named_clauses}},
        "_source": sorted(source_fields),
        "sort": "_seq_no",
        "size": min(SIZE, page.index.max_hits),
    }
    answer = search_every_shard(cluster, page.index.name, body, preference=page.preference)
    return [_document(hit) for hit in answer["hits"]["hits"]]


def _document(hit: Json) -> Document:
    return Document(
        address=_address(hit),
        seq_no=hit["sort"][0],
        source=hit.get("_source", {}),
        indexed=hit.get("matched_queries", ()),
    )


def _address(hit: Json) -> Json:
    routing = {"routing": hit["_routing"]} if "_routing" in hit else {}
    return {"_index": hit["_index"], "_id": hit["_id"], **routing}
