"""The calls that need no cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.api.options import File, TrainingOptions, names_in, training_config_of

if TYPE_CHECKING:
    from dssm_reranker.experiments.sample_size import SampleSize
    from dssm_reranker.operations.evaluate import RunScores
    from dssm_reranker.training.on_pairs import TrainedOnPairs


def train_on_pairs(
    pairs: File,
    out: File,
    *,
    columns: str | Sequence[str] = (),
    fields: str | Sequence[str] = (),
    progress: Progress = SILENT,
    **options: Unpack[TrainingOptions],
) -> "TrainedOnPairs":
    """Trains a model on a table with two columns of text, and writes it to the folder `out`."""
    from dssm_reranker.training.on_pairs import train_pairs

    config = training_config_of(options)
    return train_pairs(pairs, out, columns=names_in(columns), fields=names_in(fields), config=config, progress=progress)


def score_run(run: File, judgments: File, *, progress: Progress = SILENT) -> "RunScores":
    """Scores a TREC run against judgments."""
    from dssm_reranker.operations import evaluate

    return evaluate.score_run(Path(run), Path(judgments), progress)


def plan_experiment(
    baseline: float, *, effect: float = 0.05, shares: Sequence[int] = (1, 1), clients_per_day: float | None = None
) -> "SampleSize":
    """Works out how many clients an A/B test needs, from `baseline`, which is the metric's mean today.

    It assumes the worst case, in which each client searches only once. `Connection.plan_experiment` measures a log
    instead, and usually finds that fewer clients are enough.
    """
    from dssm_reranker.experiments.sample_size import Traffic, sample_size

    return sample_size(Traffic.at_most(baseline), effect, shares, clients_per_day)
