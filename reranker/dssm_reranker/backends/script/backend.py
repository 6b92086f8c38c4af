"""Python encodes, and a stored script rescores. It needs no plugin, but every document needs a stored vector."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.encoder import Encoder
from dssm_encoder.progress import Progress
from dssm_reranker.backends import preflight
from dssm_reranker.backends.hidden_text import check_roles_hide_vectors
from dssm_reranker.backends.interface import Health, Ranker
from dssm_reranker.backends.rewriting import Rewriter
from dssm_reranker.backends.script import score_script
from dssm_reranker.backends.script.additions import MAX_SCANNED, Additions
from dssm_reranker.backends.script.rescoring import Scoring, reranked
from dssm_reranker.backends.script.rewriter import ScriptRewriter
from dssm_reranker.backends.script.stored_documents import read_documents
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index, joined, read_settings
from dssm_reranker.cluster.pages import pages
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.vector_mapping import map_vectors, read_mappings, read_marks
from dssm_reranker.errors import NotReady, WouldHarm
from dssm_reranker.query.place import TextPlace
from dssm_reranker.query.shape import allows_widening
from dssm_reranker.query.skip import Skip

MIN_COVERAGE = 0.95
"""The share of documents that must have a model's vector before it serves."""
_GC_DELETES = "index.gc_deletes"
_MIN_GC_DELETES_SECONDS = 30
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class ScriptRanker(Ranker):
    """Encodes a search's query text here, and adds the stored script to the search."""

    encoder: Encoder
    cluster: Cluster
    target: Target
    deployment: Deployment

    @property
    def can_expand(self) -> bool:
        """Whether the neighbours can be found in good time."""
        return _can_find_neighbours(self.cluster, self.target, self.deployment)

    def reranked(self, body: Json, options: Json) -> Json:
        """Returns the search with the script added, or as it is if it can't be reranked."""
        ranking = self.deployment.ranking.but(**{"every_match": self.every_match} | options)
        overrides = self.deployment.overrides
        scoring = Scoring(self.target.indexes, self.encoder, self.weight, ranking, self._place, overrides=overrides)
        if self.weight and (self.expand or overrides):
            body = self._widened(body, options.get("words"))
        # The caller sets the size afterwards, so the template's own is no reason to skip.
        surveys = reranked(body, [scoring], options.get("words"), from_url={"size": 1})
        try:
            survey = next(surveys)
            while True:
                survey = surveys.send(self._hits(survey))
        except StopIteration as end:
            return dict(end.value)
        except Skip:
            return body

    @property
    def _place(self) -> TextPlace:
        return self.deployment.model(self.model).place

    def _hits(self, body: Json) -> list[Json]:
        return list(self.cluster.request("POST", self.target.name, "_search", body=body)["hits"]["hits"])

    def _widened(self, body: Json, query_text: str | None) -> Json:
        if not allows_widening(body | {"size": 1}):
            return body
        try:
            additions = Additions.of(body, self.encoder, self._place, query_text)
        except Skip:
            return body
        additions = additions.with_first(self.deployment.overrides, alone=not self.expand)
        if not self.expand:
            return additions.widened((), by_spelling=False)
        nearest = additions.nearest(self.cluster.engine if self.deployment.knn else None)
        return additions.widened(self._hits(nearest), by_spelling=False)


@dataclass(frozen=True)
class ScriptBackend:
    """Implements `Backend` for a cluster without the plugin."""

    cluster: Cluster

    def check_cluster(self) -> None:
        """Does nothing, since any supported engine will do."""

    def check_indexes(self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> None:
        """Raises `WouldHarm` unless it is safe to store vectors, and `Unsupported` if k-NN fields can't be added."""
        try:
            preflight.check_rewritable(self.cluster, indexes)
            check_roles_hide_vectors(self.cluster, indexes, deployment)
        except WouldHarm as harm:
            raise WouldHarm(
                f"Nothing was changed: {harm}. Script mode needs stored vectors. The plugin works without them."
            ) from harm
        if deployment.knn:
            preflight.check_knn(self.cluster, indexes)

    def install(self, deployment: Deployment, indexes: Sequence[Index]) -> None:
        """Maps the vector fields in the indexes that take writes, and stores the models' scripts."""
        writable = [index for index in indexes if not index.write_block]
        map_vectors(self.cluster, deployment, writable)
        score_script.store(self.cluster, deployment.models)

    def instructions(self, deployment: Deployment) -> Json:
        """Tells the nodes nothing, since clients and gateways read the record itself."""
        return {}

    def load(self, saved: Saved, model: DeployedModel, progress: Progress) -> None:
        """Checks that the model can be loaded, and stores the script."""
        registry.load(self.cluster, model.id)  # No node will say that it is damaged.
        score_script.store(self.cluster, [model])

    def check_can_serve(self, target: Target, deployment: Deployment, model: DeployedModel) -> None:
        """Raises if too few documents have the model's vector, or if its neighbours would take too long to find."""
        adds_documents = deployment.ranking.expand or deployment.ranking.rescue
        if adds_documents and not _can_find_neighbours(self.cluster, target, deployment):
            raise NotReady(
                f"With no k-NN field, finding neighbours reads every vector. {target.name!r} is over the limit of "
                f"{MAX_SCANNED:,}. Run `deploy(model)` with `knn=True`, and then `backfill()`."
            )
        self._check_coverage(target, deployment, model)

    def ranker(self, target: Target, model: DeployedModel, every_match: bool, progress: Progress) -> Ranker:
        """Downloads the model, and returns its ranker. Raises `NotReady` if the script is gone."""
        if score_script.missing(self.cluster, [model]):
            raise NotReady(_script_is_gone(model))
        encoder = registry.load(self.cluster, model.id)
        deployment = target.require().deployment
        expand = deployment.ranking.expand
        return ScriptRanker(model.id, model.weight, every_match, expand, encoder, self.cluster, target, deployment)

    def health(self, target: Target, deployment: Deployment) -> Health:
        """Checks that the script is there, and that each index stores the serving model's vectors."""
        lacking = score_script.missing(self.cluster, deployment.models)
        if lacking:
            return Health([_script_is_gone(lacking[0])], unusable=[model.id for model in lacking])
        members = [index for index in target.indexes if index.deployment]
        serving = deployment.serving
        problems = []
        for name, marks in read_marks(self.cluster, members).items():
            if serving and deployment.format > 1 and marks.get(serving.vector_field) != deployment.mark:
                problems.append(f"{name!r} is not set up to store the model's vectors. Run: `backfill()`")
        return Health(problems)

    def count_outdated(
        self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel, among: Json
    ) -> int:
        """Reads each document that matches `among`, to count the missing and stale vectors."""
        count = 0
        for index in indexes:
            for page in pages(self.cluster, index):
                documents = read_documents(self.cluster, page, deployment, among=among)
                count += sum(document.is_outdated(model, knn=deployment.knn) for document in documents)
        return count

    def rewriter(
        self, indexes: Sequence[Index], deployment: Deployment, retired: Sequence[str], rerun_final_pipeline: bool
    ) -> Rewriter:
        """Returns a rewriter that indexes each document again from here. Raises `WouldHarm` where that isn't safe."""
        check_roles_hide_vectors(self.cluster, indexes, deployment)
        settings = read_settings(self.cluster, indexes, (_GC_DELETES, preflight.EXCLUDES_VECTORS))
        mappings = read_mappings(self.cluster, indexes)
        for index in indexes:
            _check_safe_to_index_again(index, mappings[index.name], settings[index.name], rerun_final_pipeline)
        hiding_vectors = {name for name, values in settings.items() if values.get(preflight.EXCLUDES_VECTORS) == "true"}
        # A final pipeline may change the text each time, so that no vector is ever fresh.
        max_passes = 1 if any(index.final_pipeline for index in indexes) else 5
        return ScriptRewriter(self.cluster, deployment, retired, hiding_vectors, max_passes)

    def _check_coverage(self, target: Target, deployment: Deployment, model: DeployedModel) -> None:
        counting.refresh(self.cluster, target.indexes)
        with_vector = counting.count(self.cluster, target.indexes, counting.has(model.vector_field))
        documents = counting.count(self.cluster, target.indexes, counting.EVERYTHING)
        if self._has_the_plugins_vectors(target, model):
            missing = self.count_outdated(target.indexes, deployment, model, counting.EVERYTHING)
            with_vector = documents - missing
        elif with_vector >= MIN_COVERAGE * documents:
            return
        else:  # A document with no text needs no vector, but only reading it can tell.
            missing = self.count_outdated(target.indexes, deployment, model, counting.lacks(model.vector_field))
        total = with_vector + missing
        if with_vector < MIN_COVERAGE * total:
            raise NotReady(
                f"Only {with_vector:,} of {total:,} documents in {target.name!r} have vectors of model {model.id}, and "
                f"{MIN_COVERAGE:.0%} must. Run: `backfill()` (or add `force=True`)"
            )

    def _has_the_plugins_vectors(self, target: Target, model: DeployedModel) -> bool:
        """The script can't read those, though their field exists: its value is empty."""
        field = model.vector_field
        body = {"query": counting.has(field), "_source": False, "docvalue_fields": [field]}
        hits = self.cluster.plain_search(joined(target.indexes), body)["hits"]["hits"]
        return any(hit.get("fields", {}).get(field) == [""] for hit in hits)


def _can_find_neighbours(cluster: Cluster, target: Target, deployment: Deployment) -> bool:
    return deployment.knn or counting.count(cluster, target.indexes, counting.EVERYTHING) <= MAX_SCANNED


def _script_is_gone(model: DeployedModel) -> str:
    return f"Searches are not reranked: the script {score_script.script_id(model)} is gone. Run: `repair()`"


def _check_safe_to_index_again(
    index: Index, mapping: Json, settings: dict[str, str], rerun_final_pipeline: bool
) -> None:
    if index.final_pipeline and not rerun_final_pipeline:
        raise WouldHarm(
            f"{index.name!r} has the final pipeline {index.final_pipeline!r}, which would run again on every "
            "document (if that does no harm, add `rerun_final_pipeline=True`)"
        )
    if mapping.get("_data_stream_timestamp", {}).get("enabled"):
        raise WouldHarm(f"{index.name!r} is part of a data stream, where a rewrite would change versions")
    if _seconds(settings.get(_GC_DELETES, "60s")) < _MIN_GC_DELETES_SECONDS:
        raise WouldHarm(
            f"{index.name!r} forgets a deletion in under {_MIN_GC_DELETES_SECONDS} seconds ({_GC_DELETES}), "
            "so a rewrite could bring a document back"
        )


def _seconds(duration: str) -> float:
    """Reads an engine's time value. One with no unit, or with a tiny one, counts as none.

    >>> _seconds("2m"), _seconds("-1")
    (120, 0)
    """
    parts = re.fullmatch(r"(\d+)(ms|[smhd])", duration)
    return int(parts[1]) * _SECONDS_PER_UNIT[parts[2]] if parts else 0
