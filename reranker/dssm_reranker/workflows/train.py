"""Trains a model to improve one query's results on one index."""

import importlib.util
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.bundle import check_destination
from dssm_encoder.errors import DssmError
from dssm_encoder.manifest import Architecture
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster import Cluster
from dssm_reranker.relevance.difference import Difference
from dssm_reranker.relevance.weight import Candidates, choose_weight
from dssm_reranker.search.query_template import QueryTemplate
from dssm_reranker.workflows.training_data import gather

EPOCHS = 5


@dataclass(frozen=True)
class Trained:
    model: str
    path: str
    architecture: Architecture
    device: str
    seconds: float
    train_queries: int
    dev_queries: int
    best_epoch: int
    weight: float
    dev: Mapping[str, Mapping[str, float]]
    """The metrics of `bm25`, and of `reranked` at `weight`."""
    gain: Difference
    """In nDCG@10 on dev: at `weight` or, where that is 0, at the best one that was tried."""
    shown_only: bool
    """Dev is from clicks, so it scores only the order of what users were shown."""


def require_torch() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "onnx"))):
        raise DssmError("Training needs PyTorch and ONNX. Install dssm-rerank with its extra [train].")


def train(
    cluster: Cluster,
    index: str,
    template: QueryTemplate,
    judgments: str | Path,
    fields: Sequence[str],
    out: str | Path,
    *,
    dev: str | Path | None = None,
    architecture: Architecture = "bag",
    epochs: int = EPOCHS,
    seed: int = 0,
    every_match: bool = False,
    progress: Progress = SILENT,
) -> Trained:
    """Writes a bundle to `out`, and nothing to the cluster. Without `dev`, some queries are held out."""
    require_torch()
    start = time.monotonic()
    check_destination(Path(out))
    template.check_rerankable(fields, every_match=every_match)
    data = gather(cluster, index, template, fields, judgments, dev, seed, progress)
    from dssm_encoder.training.export import export
    from dssm_encoder.training.trainer import Trainer

    trainer = Trainer(architecture, data.documents, seed=seed)
    candidates = Candidates(data.dev, data.dev_hits, data.positions)
    dev_texts = [query.text for query in data.dev]

    def dev_score() -> float:
        return max(gain.mean for gain in candidates.gains(candidates.cosines(*trainer.encode(dev_texts))).values())

    best_epoch = trainer.fit(data.examples, dev_score, epochs=epochs, progress=progress)
    cosines = candidates.cosines(*trainer.encode(dev_texts))
    gains = candidates.gains(cosines)
    from_clicks = all(query.from_clicks for query in data.dev)
    weight = choose_weight(gains, from_clicks=from_clicks)
    metrics = {"bm25": candidates.metrics(cosines, 0), "reranked": candidates.metrics(cosines, weight)}
    bundle = export(
        trainer.towers,
        Path(out),
        fields=fields,
        weight=weight,
        neutral=cosines.neutral,
        query=template.body,
        dev=metrics,
    )
    return Trained(
        model=bundle.manifest.id,
        path=str(out),
        architecture=architecture,
        device=trainer.device.type,
        seconds=time.monotonic() - start,
        train_queries=len(data.examples),
        dev_queries=len(data.dev),
        best_epoch=best_epoch,
        weight=weight,
        dev=metrics,
        gain=gains[weight] if weight else max(gains.values(), key=lambda gain: gain.mean),
        shown_only=from_clicks,
    )
