"""Puts a document first or last for one query, whichever model serves."""

from dataclasses import dataclass

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.preflight import check_id_field
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import find_keys, read_texts, rekeyed
from dssm_reranker.deployment.parts import Mode, Override
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import InvalidInput
from dssm_reranker.operations.locating import locate, locate_to_change
from dssm_reranker.operations.rollout import roll_out
from dssm_reranker.operations.side_by_side import title

MAX_OVERRIDES = 1000
"""They are in the cluster state, which every node holds."""
MAX_PER_QUERY = 20
_MAX_QUERY_CHARACTERS = 200


@dataclass(frozen=True)
class Overridden:
    """One document's fixed place for one query."""

    query: str
    id: str
    """Its key."""
    place: str
    """first or last."""
    title: str | None
    """None if the index no longer has the document."""


@dataclass(frozen=True)
class Overrides:
    """A deployment's overrides, or those of one query."""

    overrides: list[Overridden]
    mode: Mode


def add(
    cluster: Cluster,
    index: str,
    words: str,
    name: str,
    *,
    last: bool,
    id_field: str | None = None,
    progress: Progress = SILENT,
) -> Overrides:
    """Puts a document first for the query text `words`, ahead of any that is there already; or puts it `last`.

    `name` is its key or its `_id`. Given an `id_field`, every override is keyed by that from now on.
    """
    target = locate_to_change(cluster, index)
    deployment = keyed_by(cluster, target, target.require().deployment, id_field)
    key = Override.key(words)
    if not any(map(str.isalnum, key)) or len(key) > _MAX_QUERY_CHARACTERS:
        raise InvalidInput(f"Give a query that has a word in it, and at most {_MAX_QUERY_CHARACTERS} characters.")
    id = find_keys(cluster, target.keyed_by(deployment.id_field), [name]).get(name)
    if id is None:
        raise no_such_document(index, deployment.id_field, name)

    others = deployment.overrides.get(key, Override()).without(id)
    override = others.but(last=(*others.last, id)) if last else others.but(first=(id, *others.first))
    overrides = deployment.overrides | {key: override}
    sizes = [len(one.first) + len(one.last) for one in overrides.values()]
    if max(sizes) > MAX_PER_QUERY or sum(sizes) > MAX_OVERRIDES:
        raise InvalidInput(f"The limit is {MAX_PER_QUERY} overrides for a query, and {MAX_OVERRIDES:,} in all.")
    if not deployment.serving:
        progress.note("No model serves, so this takes effect with the next `enable()`.")
    saved = roll_out(cluster, deployment.but(overrides=overrides), target.saved)
    return _listed(cluster, target, saved.deployment, key)


def remove(cluster: Cluster, index: str, words: str, id: str | None) -> Overrides:
    """Leaves a document to the model again. With no `id`, it does so for all of the query's."""
    target = locate_to_change(cluster, index)
    deployment = target.require().deployment
    key = Override.key(words)
    overrides = dict(deployment.overrides)
    override = overrides.pop(key, Override())
    if id and id not in (*override.first, *override.last):
        id = find_keys(cluster, target.keyed_by(deployment.id_field), [id]).get(id, id)
    left = Override() if id is None else override.without(id)
    if left == override:
        raise InvalidInput(f"{words!r} has no such override. To see them all, run: `overrides()`")
    if left != Override():
        overrides[key] = left
    saved = roll_out(cluster, deployment.but(overrides=overrides), target.saved)
    return _listed(cluster, target, saved.deployment, key)


def list_all(cluster: Cluster, index: str) -> Overrides:
    """Lists every override, with its document's title."""
    target = locate(cluster, index)
    return _listed(cluster, target, target.require().deployment, None)


def keyed_by(cluster: Cluster, target: Target, deployment: Deployment, id_field: str | None) -> Deployment:
    """Has the overrides name their documents by `id_field`, if one is given. A document that is gone keeps its name."""
    if id_field in (None, deployment.id_field):
        return deployment
    check_id_field(cluster, target.indexes, id_field)

    names = [name for one in deployment.overrides.values() for name in (*one.first, *one.last)]
    keys = rekeyed(cluster, target.keyed_by(deployment.id_field), names, id_field)
    overrides = {}
    for query, override in deployment.overrides.items():
        first = dict.fromkeys(keys.get(name, name) for name in override.first)
        last = dict.fromkeys(keys.get(name, name) for name in override.last)
        overrides[query] = Override(first=tuple(first), last=tuple(key for key in last if key not in first))
    return deployment.but(overrides=overrides, id_field=id_field)


def no_such_document(index: str, id_field: str | None, name: str) -> InvalidInput:
    """Makes the error for a name that is neither a key nor an `_id`."""
    return InvalidInput(f"{index!r} has no document with the {f'{id_field} or ' if id_field else ''}_id {name!r}.")


def _listed(cluster: Cluster, target: Target, deployment: Deployment, key: str | None) -> Overrides:
    rows = []
    for query, override in sorted(deployment.overrides.items()):
        if key in (None, query):
            rows += [(query, id, "first") for id in override.first]
            rows += [(query, id, "last") for id in override.last]
    fields = deployment.models[-1].fields if deployment.models else ()
    texts = read_texts(cluster, target.keyed_by(deployment.id_field), [id for _, id, _ in rows], fields)
    listed = [Overridden(query, id, place, title(texts[id]) if id in texts else None) for query, id, place in rows]
    return Overrides(listed, deployment.mode)
