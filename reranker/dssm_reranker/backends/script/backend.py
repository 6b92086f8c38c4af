"""Python encodes, and a stored script rescores. It needs no plugin, but every document needs a stored vector."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.encoder import Encoder
from dssm_encoder.progress import Progress
from dssm_reranker.backends import preflight
from dssm_reranker.backends.interface import Health
from dssm_reranker.backends.rewriting import Rewriter
from dssm_reranker.backends.script import score_script
from dssm_reranker.backends.script.rescoring import Scoring, rescored
from dssm_reranker.backends.script.rescue import MAX_SCANNED, Rescue
from dssm_reranker.backends.script.rewriter import ScriptRewriter
from dssm_reranker.backends.script.stored_documents import read_documents
from dssm_reranker.backends.searcher import Ranker
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import pages
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.record import DeployedModel, Deployment, Ranking
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.vector_mapping import map_vectors, read_mappings, read_marks
from dssm_reranker.errors import DssmError, WouldHarm
from dssm_reranker.query.skip import Skip
from dssm_reranker.query.template import QueryTemplate

MIN_COVERAGE = 0.95
_GC_DELETES, _EXCLUDES_VECTORS = "index.gc_deletes", "index.mapping.exclude_source_vectors"
_MIN_GC_DELETES_SECONDS = 30
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class ScriptRanker(Ranker):
    encoder: Encoder
    indexes: Sequence[Index]
    ranking: Ranking

    def reranked(self, body: Json, options: Json) -> Json:
        ranking = self.ranking.but(**{"every_match": self.every_match} | options)
        with contextlib.suppress(Skip):
            scoring = Scoring(self.indexes, self.encoder, self.weight, ranking)
            return rescored(body, [scoring], options.get("words"), {"size": 1})
        return body


@dataclass(frozen=True)
class ScriptBackend:
    cluster: Cluster

    def check_cluster(self) -> None:
        """Any supported engine will do."""

    def check_indexes(self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> None:
        try:
            preflight.check_rewritable(self.cluster, indexes)
        except WouldHarm as harm:
            raise DssmError(
                f"Nothing was changed: {harm}. Script mode needs stored vectors. The plugin works without them."
            ) from harm
        if deployment.knn:
            preflight.check_knn(self.cluster, indexes)

    def install(self, deployment: Deployment, indexes: Sequence[Index]) -> None:
        map_vectors(self.cluster, deployment, [index for index in indexes if not index.write_block])
        score_script.store(self.cluster)

    def instructions(self, deployment: Deployment) -> Json:
        return {}

    def load(self, saved: Saved, model: DeployedModel, progress: Progress) -> None:
        registry.load(self.cluster, model.id)  # No node will say that it is damaged.
        score_script.store(self.cluster)

    def check_can_serve(self, target: Target, deployment: Deployment, model: DeployedModel) -> None:
        if deployment.ranking.rescue:
            self._check_rescue(target, deployment, registry.load(self.cluster, model.id))
        counting.refresh(self.cluster, target.indexes)
        done = counting.count(self.cluster, target.indexes, counting.has(model.vector_field))
        if done >= MIN_COVERAGE * counting.count(self.cluster, target.indexes, counting.EVERYTHING):
            return
        total = done + self.count_outdated(target.indexes, deployment, model, counting.lacks(model.vector_field))
        if done < MIN_COVERAGE * total:
            raise DssmError(
                f"Only {done:,} of {total:,} documents in {target.name!r} have vectors of model {model.id}, and "
                f"{MIN_COVERAGE:.0%} must. Run: dssm backfill --index {target.name} (or add --force)"
            )

    def ranker(self, target: Target, model: DeployedModel, every_match: bool, progress: Progress) -> Ranker:
        if not score_script.is_stored(self.cluster):
            raise DssmError(_script_is_gone(target))
        encoder, ranking = registry.load(self.cluster, model.id), target.require().deployment.ranking
        return ScriptRanker(model.id, model.weight, every_match, encoder, target.indexes, ranking)

    def health(self, target: Target, deployment: Deployment) -> Health:
        if deployment.models and not score_script.is_stored(self.cluster):
            return Health([_script_is_gone(target)], unusable=deployment.ids)
        members = [index for index in target.indexes if index.deployment]
        problems = [
            f"{name!r} is not set up to store the model's vectors. Run: dssm backfill --index {target.name}"
            for name, marks in read_marks(self.cluster, members).items()
            if deployment.serving
            and deployment.format > 1
            and marks.get(deployment.serving.vector_field) != deployment.mark
        ]
        return Health(problems)

    def count_outdated(
        self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel, among: Json
    ) -> int:
        return sum(
            document.is_outdated(model, knn=deployment.knn)
            for index in indexes
            for page in pages(self.cluster, index)
            for document in read_documents(self.cluster, page, deployment, among=among)
        )

    def rewriter(
        self, indexes: Sequence[Index], deployment: Deployment, retired: Sequence[str], rerun_final_pipeline: bool
    ) -> Rewriter:
        settings = preflight.read_settings(self.cluster, indexes, (_GC_DELETES, _EXCLUDES_VECTORS))
        mappings = read_mappings(self.cluster, indexes)
        for index in indexes:
            if index.final_pipeline and not rerun_final_pipeline:
                raise WouldHarm(
                    f"{index.name!r} has the final pipeline {index.final_pipeline!r}, which would run again on every "
                    "document (if that does no harm, add --rerun-final-pipeline)"
                )
            if mappings[index.name].get("_data_stream_timestamp", {}).get("enabled"):
                raise WouldHarm(f"{index.name!r} is part of a data stream, where a rewrite would change versions")
            if _seconds(settings[index.name].get(_GC_DELETES, "60s")) < _MIN_GC_DELETES_SECONDS:
                raise WouldHarm(
                    f"{index.name!r} forgets a deletion in under {_MIN_GC_DELETES_SECONDS} seconds ({_GC_DELETES}), "
                    "so a rewrite could bring a document back"
                )
        hiding_vectors = {name for name, own in settings.items() if own.get(_EXCLUDES_VECTORS) == "true"}
        # A final pipeline may change the text each time, so that no vector is ever fresh.
        max_passes = 1 if any(index.final_pipeline for index in indexes) else 5
        return ScriptRewriter(self.cluster, deployment, retired, hiding_vectors, max_passes)

    def _check_rescue(self, target: Target, deployment: Deployment, encoder: Encoder) -> None:
        manifest = encoder.manifest
        try:
            if manifest.query:
                Rescue.of(QueryTemplate(manifest.query).fill("words"), encoder, None)
        except Skip:
            raise DssmError(
                f"The query.json of model {manifest.id} would not be rescued. It must have no min_score, and seek the "
                f"user's words in {manifest.fields[0]!r}, with no query_string syntax around them. Or add --force."
            ) from None
        documents = counting.count(self.cluster, target.indexes, counting.EVERYTHING)
        if documents > MAX_SCANNED and not deployment.knn:
            raise DssmError(
                f"With no k-NN field a rescue reads every vector, and {target.name!r} has {documents:,}, where "
                f"{MAX_SCANNED:,} is the limit. Run dssm deploy with --knn, and then dssm backfill."
            )


def _script_is_gone(target: Target) -> str:
    return f"Searches are not reranked: the script {score_script.ID} is gone. Run: dssm repair --index {target.name}"


def _seconds(duration: str) -> float:
    """An engine's time value. One with no unit, or with a tiny one, counts as none.

    >>> _seconds("2m"), _seconds("-1")
    (120, 0)
    """
    parts = re.fullmatch(r"(\d+)(ms|[smhd])", duration)
    return int(parts[1]) * _SECONDS[parts[2]] if parts else 0
