"""Keeps each deployment in the cluster, twice.

The published copy is in the cluster state. Searches are ranked by it, so it is the truth, and it can be changed while
no index takes writes. The record, in a hidden index, tells two commands at once that they have met, which the cluster
state can't. It also stands in if the published copy is lost.
"""

import json
from dataclasses import dataclass

from pydantic import ValidationError

from dssm_encoder.errors import DssmError, first_problem
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.hidden_index import ensure_hidden_index
from dssm_reranker.deployment.record import FORMAT, Deployment
from dssm_reranker.errors import EngineError, Overtaken, Unsupported

INDEX = ".dssm-deployments"
_PUBLISHED = "dssm_deployment-"
"""Starts the name of a component template that no index uses, and whose `_meta` is a published copy."""
_NEW: Json = {"op_type": "create"}


@dataclass(frozen=True)
class Saved:
    """A deployment as it was read from the cluster, with what is needed to write over it safely."""

    deployment: Deployment
    version: Json | None
    """The parameters that make the record's next write fail if another has come between. None if it is out of reach."""
    unpublished: bool = False
    """Whether only the record is left."""


def read_all(cluster: Cluster) -> dict[str, Saved]:
    """Reads every deployment in the cluster, by name."""
    # The records come first, so a command that ends between the two reads is noticed at the next write.
    records: dict[str, Json] = {}
    records_failure = None
    try:
        records = _read_records(cluster)
    except EngineError as error:
        if error.status in (401, 403):
            raise
        records_failure = error
    published = _read_published(cluster)
    if records_failure and not published:
        raise records_failure

    saved = {}
    version_of_no_record = None if records_failure else _NEW
    for name, content in (published or {}).items():
        version = version_of(records[name]) if name in records else version_of_no_record
        saved[name] = Saved(_parsed(name, content), version)
    for name in records.keys() - saved.keys():
        deployment = _parsed(name, records[name]["_source"])
        unpublished = published is not None and deployment.format > 1
        saved[name] = Saved(deployment, version_of(records[name]), unpublished)
    return saved


def read_every_copy(cluster: Cluster) -> list[Deployment]:
    """Reads both copies of every deployment, which differ while a command changes them."""
    records = [_parsed(name, hit["_source"]) for name, hit in _read_records(cluster).items()]
    return records + [_parsed(name, content) for name, content in (_read_published(cluster) or {}).items()]


class Watcher:
    """Tells with one request whether any deployment may have changed."""

    def __init__(self) -> None:
        self._may_read_published = True
        self._last_seen: object = None

    def sees_change(self, cluster: Cluster) -> bool:
        """Compares with what it saw last time. The first time, that was nothing."""
        published = _read_published(cluster) if self._may_read_published else None
        self._may_read_published = published is not None
        seen = _read_records(cluster) if published is None else published
        last_seen, self._last_seen = self._last_seen, seen
        return seen != last_seen


def write_record(cluster: Cluster, deployment: Deployment, over: Saved | None) -> Saved:
    """Writes a deployment's record, and raises `Overtaken` unless the record is still that of `over`.

    An existing deployment goes on without its record if that is blocked or out of reach.
    """
    version = over.version if over else _NEW
    if version is None:
        return Saved(deployment, None)
    try:
        if version == _NEW:
            ensure_hidden_index(cluster, INDEX)
        body = deployment.model_dump(mode="json")
        answer = cluster.request("PUT", INDEX, "_doc", deployment.name, body=body, refresh=True, **version)
    except EngineError as error:
        if error.status == 409:
            raise overtaken(deployment.name) from error
        if over and error.blocked:
            return Saved(deployment, None)
        raise
    return Saved(deployment, version_of(answer))


def overtaken(name: str) -> Overtaken:
    """Makes the error for a command that lost a race to change the deployment."""
    return Overtaken(f"Another command changed {name!r} meanwhile. Check `status()`, then run this again.")


def later_record(cluster: Cluster, saved: Saved) -> Saved | None:
    """Reads what another command has written since `saved`. Returns None if none has."""
    if not saved.version:
        return None
    name = saved.deployment.name
    record = cluster.find(INDEX, "_doc", name)
    if not record or version_of(record) == saved.version:
        return None
    return Saved(_parsed(name, record["_source"]), version_of(record))


def publish(cluster: Cluster, deployment: Deployment, instructions: Json) -> None:
    """Makes the one write that switches every search to a deployment. `instructions` are what its nodes read."""
    meta = {"record": deployment.model_dump_json(), **instructions}
    cluster.request("PUT", "_component_template", _PUBLISHED + deployment.name, body={"template": {}, "_meta": meta})


def delete(cluster: Cluster, name: str) -> None:
    """Deletes both copies of a deployment."""
    cluster.delete(INDEX, "_doc", name, refresh=True)
    cluster.delete("_component_template", _PUBLISHED + name)


def _read_records(cluster: Cluster) -> dict[str, Json]:
    found = cluster.find(INDEX, "_search", size=10_000, seq_no_primary_term=True, retry=False)
    return {hit["_id"]: hit for hit in found.get("hits", {}).get("hits", ())}


def _read_published(cluster: Cluster) -> dict[str, Json] | None:
    """Returns None to a user who may read only the records."""
    try:
        templates = cluster.find("_component_template", f"{_PUBLISHED}*").get("component_templates", ())
    except EngineError as error:
        if error.status == 403:
            return None
        raise
    published = {}
    try:
        for template in templates:
            name = template["name"].removeprefix(_PUBLISHED)
            published[name] = json.loads(template["component_template"]["_meta"]["record"])
    except (KeyError, TypeError, ValueError) as error:
        raise DssmError(f"One of the component templates {_PUBLISHED}* is damaged. Delete it.") from error
    return published


def _parsed(name: str, content: Json) -> Deployment:
    if content.get("format", 0) > FORMAT:
        raise Unsupported(f"The deployment {name!r} was written by a later release. Upgrade dssm-rerank.")
    try:
        return Deployment.model_validate(content)
    except (KeyError, ValidationError) as error:
        flaw = first_problem(error) if isinstance(error, ValidationError) else f"it lacks {error}"
        raise DssmError(
            f"The record {name!r} in {INDEX} is damaged ({flaw}). Delete it, and run `deploy(model)` again."
        ) from error


def version_of(document: Json) -> Json:
    """Gives the parameters that make a write fail if the document has changed since it was read."""
    return {"if_seq_no": document["_seq_no"], "if_primary_term": document["_primary_term"]}
