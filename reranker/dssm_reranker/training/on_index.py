"""Trains a model to improve one query's results on one index."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.formats.checkpoint import Checkpoint
from dssm_encoder.formats.manifest import Architecture
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.errors import InvalidInput
from dssm_reranker.evaluation.comparison import Segment
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.training_data import Labels, TrainingData, check_index, gather, read_labels
from dssm_reranker.training.weight import Evidence

_FEWEST_QUERIES = 4
"""With fewer, none can be held out."""


@dataclass(frozen=True)
class Trained:
    """Reports on a model that was trained on an index, and on how it did on the dev queries."""

    model: str
    """Its id."""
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
    """The metrics on dev: of `bm25`, and of `reranked`."""
    gain: Difference | None
    """In nDCG@10 on dev: at the chosen weight or, where that is 0, at the best one that was tried."""
    segments: Mapping[str, Segment]
    """Of all held-out queries, those that seek `known` documents and those that seek `new` ones."""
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
    config: TrainingConfig = TrainingConfig(),
    every_match: bool = False,
    progress: Progress = SILENT,
) -> Trained:
    """Train a model to rerank what `template` finds in an index, from judgments, a teacher or both.

    It writes a bundle to `out`, and nothing to the cluster. Under torchrun, the first process writes it. The weight is
    chosen on the judgments in `dev`, on held-out queries, or on both.

    Raises `InvalidInput` if there is too little to learn from, or the arguments don't suit the index, and `Unsupported`
    if a package is missing.
    """
    start = time.monotonic()
    if judgments:
        config = config.for_labels(progress)
    fields = config.check(Path(out), fields)
    if not (judgments or config.teacher):
        raise InvalidInput("There is nothing to learn from. Give `judgments`, `teacher` or both.")
    template.check_rerankable(fields, every_match=every_match)
    target = check_index(cluster, index, fields)
    labels = read_labels(cluster, target, judgments, dev, progress)
    needs_hold_out = not (labels.dev or config.teacher or config.parent)
    if needs_hold_out and len(labels.train) < _FEWEST_QUERIES:
        raise InvalidInput(
            f"{judgments} has too few queries with a relevant document in {index!r} to train on some and check on "
            "others. Judge more queries, or give `teacher`."
        )

    # These import torch, which is slow and optional, so they wait until the checks have passed.
    from dssm_encoder.training.export import export
    from dssm_reranker.training.fitting import fit

    files = [Path(path) if path else None for path in (judgments, dev)]
    with config.running(progress, index, template.body, list(fields), *files) as loop:
        teacher = config.load_teacher(loop)
        runner = QueryRunner(cluster, target, template, loop.progress)
        data = loop.context.run_on_leader(lambda: _gather_once(runner, fields, labels, config, loop.checkpoint))
        fitted = fit(data, config, teacher, loop)
        validation = fitted.validation
        choice = validation.choice
        bundle = loop.context.run_on_leader(
            lambda: export(
                fitted.towers,
                Path(out),
                fields=fields,
                weight=choice.weight,
                neutral=fitted.neutral,
                query=template.body,
                dev=validation.metrics,
                known=fitted.known,
                teacher=config.taught_by,
                documents_of=config.documents_of,
            )
        )
    return Trained(
        model=bundle.manifest.id,
        path=str(out),
        architecture=bundle.manifest.architecture,
        teacher=config.teacher,
        device=loop.context.device.type,
        processes=loop.context.world_size,
        seconds=time.monotonic() - start,
        documents=len(data.documents),
        train_queries=len(data.train),
        dev_queries=len(data.dev),
        weight=choice.weight,
        label_share=choice.label_share if data.train else 0,
        evidence=choice.evidence,
        dev=validation.metrics,
        gain=validation.gain,
        segments=validation.segments,
        shown_only=bool(data.dev) and all(query.from_clicks for query in data.dev),
        same_vectors_as=config.documents_of.manifest.id if config.documents_of else None,
    )


def _gather_once(
    runner: QueryRunner, fields: Sequence[str], labels: Labels, config: TrainingConfig, checkpoint: Checkpoint
) -> TrainingData:
    """A live index changes, so a resumed run reads what the first one found."""
    saved = checkpoint.read("data.json")
    if saved:
        return TrainingData.from_bytes(saved)
    known = config.parent.read_known() if config.parent else config.known
    data = gather(runner, fields, labels, known, config.sample, config.seed)
    checkpoint.write("data.json", data.to_bytes)
    return data
