"""Keeps each deployment's record in the cluster, and finds the one for a name that the user gives."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import ValidationError

from dssm_encoder.errors import DssmError, first_problem
from dssm_reranker.cluster import Cluster, EngineError, Json
from dssm_reranker.deployment import FORMAT, Deployment
from dssm_reranker.hidden_index import ensure_hidden_index
from dssm_reranker.indexes import Index, resolve

INDEX = ".dssm-deployments"


@dataclass(frozen=True)
class Saved:
    deployment: Deployment
    version: Json
    """The parameters that make the next write fail if another has come between."""


@dataclass(frozen=True)
class Target:
    """What `--index` names."""

    name: str
    indexes: list[Index]
    saved: Saved | None

    @classmethod
    def to_read(cls, cluster: Cluster, name: str) -> Self:
        """Without its deployment, which a user who may only read the documents can't see."""
        return cls(name, resolve(cluster, name), None)

    def require(self) -> Saved:
        if self.saved is None:
            raise DssmError(f"No model is deployed to {self.name!r}. Run: dssm deploy MODEL --index {self.name}")
        return self.saved

    def require_whole(self) -> Saved:
        """As `require`, and every one of the indexes must be part of the deployment."""
        saved = self.require()
        if outside := [index.name for index in self.indexes if not index.deployment]:
            raise DssmError(
                f"{self.name!r} includes indexes with no model: {', '.join(outside)}. "
                f"Run: dssm deploy MODEL --index {self.name}"
            )
        return saved


def locate(cluster: Cluster, target: str) -> Target:
    indexes = resolve(cluster, target)
    names = sorted({index.deployment for index in indexes if index.deployment})
    if len(names) > 1:
        raise DssmError(
            f"{target!r} spans indexes that were deployed to separately, as {' and '.join(map(repr, names))}. "
            "Give --index one of those at a time."
        )
    return Target(target, indexes, read(cluster, names[0]) if names else _interrupted(cluster, indexes))


def name_for(target: str) -> str:
    """A name that is safe in a pipeline's id, and differs for each target.

    >>> name_for("shop"), name_for("shop-*")
    ('shop', 'shop-2a9b65')
    """
    safe = re.sub(r"[^a-z0-9._-]+", "-", target).strip("-")[:100].strip("-")
    return safe if safe == target else f"{safe}-{hashlib.sha256(target.encode()).hexdigest()[:6]}"


def read(cluster: Cluster, name: str) -> Saved | None:
    document = cluster.find(INDEX, "_doc", name)
    return _parsed(document) if document else None


def read_all(cluster: Cluster) -> list[Saved]:
    found = cluster.find(INDEX, "_search", size=10_000, seq_no_primary_term=True)
    return [_parsed(hit) for hit in found["hits"]["hits"]] if found else []


def write(cluster: Cluster, deployment: Deployment, over: Saved | None) -> Saved:
    """Fails unless the stored record is still `over`."""
    if over is None:
        ensure_hidden_index(cluster, INDEX)
    version = over.version if over else {"op_type": "create"}
    try:
        body = deployment.model_dump(mode="json")
        answer = cluster.request("PUT", INDEX, "_doc", deployment.name, body=body, refresh=True, **version)
    except EngineError as error:
        if error.status == 409:
            raise Overtaken(
                f"Another command changed {deployment.name!r} meanwhile. Check dssm status, then run this again."
            ) from error
        raise
    return Saved(deployment, _version(answer))


def delete(cluster: Cluster, name: str) -> None:
    cluster.delete(INDEX, "_doc", name, refresh=True)


class Overtaken(DssmError):
    """Two commands changed one deployment at once, and this one lost."""


def _interrupted(cluster: Cluster, indexes: Sequence[Index]) -> Saved | None:
    """A deployment that was stopped before it reached these indexes, or after it left them."""
    try:
        records = read_all(cluster)
    except EngineError as error:
        if error.status == 403:  # Someone who only trains needs no access to the records.
            return None
        raise
    names = {index.name for index in indexes}
    return next((s for s in records if s.deployment.unfinished and names & {*s.deployment.indexes}), None)


def _parsed(document: Json) -> Saved:
    if document["_source"].get("format", 0) > FORMAT:
        raise DssmError(f"The deployment {document['_id']!r} was written by a later release. Upgrade dssm-rerank.")
    try:
        return Saved(Deployment.model_validate(document["_source"]), _version(document))
    except ValidationError as error:
        raise DssmError(
            f"The record {document['_id']!r} in {INDEX} is damaged ({first_problem(error)}). "
            "Delete it, and run dssm deploy again."
        ) from error


def _version(document: Json) -> Json:
    return {"if_seq_no": document["_seq_no"], "if_primary_term": document["_primary_term"]}
