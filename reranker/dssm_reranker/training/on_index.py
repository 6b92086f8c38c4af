"""Trains a model to improve one query's results on one index."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.formats.manifest import Architecture
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.errors import DssmError
from dssm_reranker.evaluation.comparison import Segment
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.training.config import Plan
from dssm_reranker.training.training_data import TrainingData, check_index, gather, read_labels
from dssm_reranker.training.weight import Evidence


@dataclass(frozen=True)
class Trained:
    model: str
    path: str
    architecture: Architecture
    teacher: str | None
    device: str
    processes: int
    seconds: float
    documents: int
    train_queries: int
    dev_queries: int
    weight: float
    label_share: float
    """How much of what the judgments taught is kept."""
    evidence: Evidence
    dev: Mapping[str, Mapping[str, float]]
    gain: Difference | None
    segments: Mapping[str, Segment]
    """As `dev` and `gain`, this is described in `Findings`."""
    shown_only: bool
    """Dev is from clicks, so it scores only the order of what users were shown."""
    same_vectors_as: str | None
    """The model whose stored vectors this one can use."""


def train(
    cluster: Cluster,
    index: str,
    template: QueryTemplate,
    judgments: str | Path | None,
    fields: Sequence[str],
    out: str | Path,
    *,
    dev: str | Path | None = None,
    plan: Plan = Plan(),
    every_match: bool = False,
    progress: Progress = SILENT,
) -> Trained:
    """Writes a bundle to `out`, and nothing to the cluster. Under torchrun, the first process writes it."""
    start = time.monotonic()
    plan = plan.for_labels(progress) if judgments else plan
    fields = plan.check(Path(out), fields)
    if not (judgments or plan.teacher):
        raise DssmError("There is nothing to learn from. Give --judgments, --teacher or both.")
    template.check_rerankable(fields, every_match=every_match)
    target = check_index(cluster, index, fields)
    labels = read_labels(cluster, target, judgments, dev, progress)
    if len(labels.train) < 4 and not (labels.dev or plan.teacher or plan.parent):
        raise DssmError(
            f"{judgments} has too few queries with a relevant document in {index!r} to train on some and check on "
            "others. Judge more queries, or give --teacher."
        )
    from dssm_encoder.training.export import export
    from dssm_reranker.training.fitting import fit

    files = [Path(path) if path else None for path in (judgments, dev)]
    with plan.running(progress, index, template.body, list(fields), *files) as loop:
        teacher = plan.load_teacher(loop)

        def read() -> TrainingData:
            """A live index changes, so a resumed run reads what the first one found."""
            if saved := loop.checkpoint.read("data.json"):
                return TrainingData.from_bytes(saved)
            runner = QueryRunner(cluster, target, template, loop.progress)
            known = plan.parent.read_known() if plan.parent else plan.known
            data = gather(runner, fields, labels, known, plan.sample, plan.seed)
            loop.checkpoint.write("data.json", data.to_bytes)
            return data

        data = loop.world.once(read)
        fitted = fit(data, plan, teacher, loop)
        findings, choice = fitted.findings, fitted.findings.choice
        bundle = loop.world.once(
            lambda: export(
                fitted.towers,
                Path(out),
                fields=fields,
                weight=choice.weight,
                neutral=fitted.neutral,
                query=template.body,
                dev=findings.metrics,
                known=fitted.known,
                teacher=plan.taught_by,
                documents_of=plan.documents_of,
            )
        )
    return Trained(
        model=bundle.manifest.id,
        path=str(out),
        architecture=bundle.manifest.architecture,
        teacher=plan.teacher,
        device=loop.world.device.type,
        processes=loop.world.size,
        seconds=time.monotonic() - start,
        documents=len(data.documents),
        train_queries=len(data.train),
        dev_queries=len(data.dev),
        weight=choice.weight,
        label_share=choice.label_share if data.train else 0,
        evidence=choice.evidence,
        dev=findings.metrics,
        gain=findings.gain,
        segments=findings.segments,
        shown_only=bool(data.dev) and all(query.from_clicks for query in data.dev),
        same_vectors_as=plan.documents_of.manifest.id if plan.documents_of else None,
    )
