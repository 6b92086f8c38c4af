"""Trains a model on pairs of texts, with no engine."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dssm_encoder.formats.manifest import Architecture
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.scoring.rule import Floats
from dssm_encoder.training.example import Pair
from dssm_reranker.data.pairs import open_pairs
from dssm_reranker.errors import DssmError
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.training_data import check_names

if TYPE_CHECKING:
    from dssm_encoder.training.towers import TwoTowers

_HELD_OUT = 1000
_RIVALS = 100


@dataclass(frozen=True)
class TrainedOnPairs:
    model: str
    path: str
    architecture: Architecture
    device: str
    processes: int
    seconds: float
    columns: tuple[str, str]
    fields: Sequence[str]
    pairs: int
    pairs_a_second: float
    held_out: int
    accuracy_before: float | None
    accuracy: float | None
    """The share of held-out queries whose nearest held-out document is one that they are paired with."""
    weight: float


def train_pairs(
    path: str | Path,
    out: str | Path,
    *,
    columns: Sequence[str] = (),
    fields: Sequence[str] = (),
    config: TrainingConfig = TrainingConfig(),
    progress: Progress = SILENT,
) -> TrainedOnPairs:
    """`fields` names the one field that the model would embed in an index. By default it is the second column."""
    start = time.monotonic()
    config = config.for_labels(progress)
    fields = config.check(Path(out), fields)
    if len(fields) > 1 and not config.parent:
        raise DssmError("A pair has one document text. Give --fields one name.")
    with open_pairs(Path(path), columns, config.seed, progress) as table:
        check_names(fields := fields or table.columns[1:])
        from dssm_encoder.training.distillation import DistillationSet, distil
        from dssm_encoder.training.export import export
        from dssm_encoder.training.trainer import fit_pairs

        held = table.read(0, min(_HELD_OUT, len(table) // 20))
        pairs = table.after(len(held))
        sample = pairs.read(0, config.sample)
        with config.running(progress, Path(path), table.columns) as loop:
            documents = [_as_document(text, fields) for text in sorted({text for _, text in sample})]
            towers = config.first_towers(documents, loop)
            before = _accuracy(towers, held, fields)
            if teacher := config.load_teacher(loop):
                distillation_set = DistillationSet.from_teacher(
                    teacher, documents, sorted({query for query, _ in sample})
                )
                distil(towers, distillation_set, loop, "Learning the corpus")
            began = time.monotonic()
            seen = fit_pairs(towers, towers.document_bags(documents), pairs, loop, epochs=config.recipe.epochs)
            rate = seen / (time.monotonic() - began)
            # An engine's candidates are each query's nearest documents, or about that.
            nearest = np.sort(_cosines(towers, sample[:_HELD_OUT], fields), axis=1)[:, -_RIVALS:]
            bundle = loop.context.once(
                lambda: export(
                    towers,
                    Path(out),
                    fields=fields,
                    weight=config.unchecked_weight,
                    neutral=float(np.clip(nearest.mean(), -1, 1)),
                    query=config.parent.manifest.query if config.parent else None,
                    known=config.known,
                    teacher=config.taught_by,
                    documents_of=config.documents_of,
                )
            )
    return TrainedOnPairs(
        model=bundle.manifest.id,
        path=str(out),
        architecture=bundle.manifest.architecture,
        device=loop.context.device.type,
        processes=loop.context.size,
        seconds=time.monotonic() - start,
        columns=table.columns,
        fields=fields,
        pairs=len(pairs),
        pairs_a_second=rate,
        held_out=len(held),
        accuracy_before=before,
        accuracy=_accuracy(towers, held, fields),
        weight=bundle.manifest.weight,
    )


def _as_document(text: str, fields: Sequence[str]) -> list[str]:
    return [text, *[""] * (len(fields) - 1)]


def _cosines(towers: "TwoTowers", pairs: Sequence[Pair], fields: Sequence[str]) -> Floats:
    queries = towers.query.encode(towers.query_bags(query for query, _ in pairs))
    return queries @ towers.document.encode(towers.document_bags(_as_document(text, fields) for _, text in pairs)).T


def _accuracy(towers: "TwoTowers", pairs: Sequence[Pair], fields: Sequence[str]) -> float | None:
    if len(pairs) < 2:
        return None
    nearest, right = _cosines(towers, pairs, fields).argmax(axis=1), set(pairs)
    return float(np.mean([(query, pairs[at][1]) in right for (query, _), at in zip(pairs, nearest, strict=True)]))
