"""Puts a model into the cluster, where it can be tried and enabled. Ranking doesn't change."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.clicks.table import Keying
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import Manifest
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends import preflight
from dssm_reranker.backends.selection import backend_for, in_best_mode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.schema import Schema
from dssm_reranker.deployment import membership, registry, store
from dssm_reranker.deployment.parts import DeployedModel, Members, Mode
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.release import Release, read_release
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target, members, name_for
from dssm_reranker.errors import DssmError, InvalidInput, Overtaken
from dssm_reranker.operations.facets import find_facets
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.operations.migration import restore_settings
from dssm_reranker.operations.rollout import follow_models, roll_out, tear_down
from dssm_reranker.query.place import TextPlace
from dssm_reranker.query.template import QueryTemplate


@dataclass(frozen=True)
class Deployed:
    """Says which model was deployed, and to which indexes."""

    model: str
    indexes: list[str]
    vector_field: str
    weight: float
    component_template: str
    """For the index template of an index that is rebuilt, so that it stores vectors from its first write."""
    mode: Mode
    name: str
    is_export: bool = False
    """Whether it came with clicks, overrides and settings, which `enable` switches to."""


def deploy(
    cluster: Cluster,
    model: str | Path,
    index: str,
    *,
    knn: bool | None = None,
    is_retrained: bool = False,
    progress: Progress = SILENT,
) -> Deployed:
    """Uploads a bundle or an export, and returns once it is ready to serve. A failure puts the cluster back as it was.

    `knn` keeps its value if it is left out.
    """
    bundle = Bundle.open(model)
    release, parts = read_release(bundle)
    target = locate_to_change(cluster, index)
    new = DeployedModel.of(bundle.manifest, _place_of_text(cluster, target, bundle.manifest)).but(
        is_retrained=is_retrained
    )
    saved, before = _starting_point(cluster, target)
    _check_keeps_tenants_apart(before, bundle.manifest, release)
    after = before if knn is None else before.but(knn=knn)
    after = in_best_mode(cluster, after).with_model(new).but(uploading=(), release=release or before.release)
    after = after.but(members=membership.extended(cluster, after.members, index, target.indexes))
    backend = backend_for(cluster, after.mode)
    preflight.check_id_field(cluster, target.indexes, bundle.manifest.id_field)
    if release:
        _check_fields_of(cluster, target, release)
    backend.check_indexes(target.indexes, after, new)
    after = backend.fitted_to(members(cluster, after) or target.indexes, after)

    claim = before.but(
        uploading=[new.id, *(release.part_ids if release else ())], mode=before.mode if before.models else after.mode
    )
    saved = roll_out(cluster, claim, saved, sets_clicks=not saved or before != saved.deployment)
    try:
        registry.upload(cluster, bundle, progress)
        for part in parts:
            registry.upload_part(cluster, part, progress)
        if before.serving and before.mode != after.mode:
            backend.load(saved, before.serving, progress)
        saved = roll_out(cluster, after, saved)
        follow_models(cluster, saved.deployment)
        backend.load(saved, new, progress)
    except Overtaken:
        registry.sweep(cluster)
        raise
    except DssmError:
        with contextlib.suppress(DssmError):  # The first failure is the one to report.
            _undo(cluster, before)
        raise
    restore_settings(cluster, target.indexes)  # An index from an old snapshot can have format 1's.
    return Deployed(
        model=new.id,
        indexes=[index.name for index in target.indexes],
        vector_field=new.vector_field,
        weight=after.model(new.id).weight,
        component_template=after.component_template,
        mode=after.mode,
        name=after.model(new.id).name,
        is_export=release is not None,
    )


def with_own_deployment(cluster: Cluster, target: Target) -> Target:
    """Gives a filtered alias a copy of the deployment that has served it so far, which it can then change alone."""
    if not (target.saved and target.lacks_own_deployment(cluster)):
        return target
    saved, copy = _starting_point(cluster, target)
    roll_out(cluster, copy, saved, sets_clicks=True)
    return locate_to_change(cluster, target.name)


def follow_mappings(cluster: Cluster, target: Target, deployment: Deployment) -> None:
    """Records anew how the indexes hold each model's fields, which a rebuild or a new alias may have changed."""
    schema = Schema.read(cluster, target.indexes)
    renewed = deployment
    for model in deployment.models:
        place = model.place.model_copy(update={"layout": schema.layout(model.fields)})
        renewed = renewed.with_model(model.but(place=place))
    if renewed != deployment:
        roll_out(cluster, renewed, target.saved)


def _check_keeps_tenants_apart(deployment: Deployment, manifest: Manifest, release: Release | None) -> None:
    shares_a_table = release and release.table and release.table.keying.is_shared
    if deployment.is_for_tenants and (manifest.has_clicks or manifest.towers_log or shares_a_table):
        raise InvalidInput(
            f"Model {manifest.id} has learnt from clicks, and {deployment.name!r} shares none between its tenants. "
            "Train it with `retrain(full=True)`."
        )


def _check_fields_of(cluster: Cluster, target: Target, release: Release) -> None:
    keying = release.table.keying if release.table else Keying()
    for id_field in {release.id_field, keying.id_field}:
        preflight.check_id_field(cluster, target.indexes, id_field)
    if keying.context_field:
        preflight.check_context_field(cluster, target.indexes, keying.context_field)


def _place_of_text(cluster: Cluster, target: Target, manifest: Manifest) -> TextPlace:
    layout = Schema.read(cluster, target.indexes).layout(manifest.fields)
    facets = sorted(find_facets(cluster, target).difference(layout.names_of(manifest.fields[0])))
    if manifest.query:
        return QueryTemplate(manifest.query).place(facets, layout)
    return TextPlace(facets=tuple(facets), layout=layout)


def _starting_point(cluster: Cluster, target: Target) -> tuple[Saved | None, Deployment]:
    """Returns the stored copy to write over, if there is one, and the deployment to add the model to."""
    is_new_alias = target.lacks_own_deployment(cluster)
    if target.saved and not is_new_alias:
        return target.saved, target.saved.deployment

    name = name_for(target.name)
    saved = store.read_all(cluster).get(name)
    own = Members(expressions=(target.name,), is_filtered=True) if is_new_alias else Members()
    if target.saved:
        return saved, target.saved.deployment.copied_for(name, own)
    if saved and members(cluster, saved.deployment):
        return saved, saved.deployment
    # What was enabled on a deleted index must not switch on for a new one of the same name.
    return saved, Deployment(name=name, members=own)


def _undo(cluster: Cluster, before: Deployment) -> None:
    restored = roll_out(cluster, before, store.read_all(cluster).get(before.name))
    if before.models:
        follow_models(cluster, before)
    else:
        tear_down(cluster, restored)
