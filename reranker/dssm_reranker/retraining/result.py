"""What a retraining ends with."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from dssm_encoder.clicks.table import ClickTable
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import Period
from dssm_reranker.clicks.counting import Counted
from dssm_reranker.clicks.judging import Judged
from dssm_reranker.deployment.parts import Mode, UsualTraffic
from dssm_reranker.retraining.gate import Comparison
from dssm_reranker.training.on_index import Trained

IF_REAL = "If the change is real, run `retrain(force=True)` once."


def no_use(trained: Trained) -> str:
    """Says why a model that was given weight 0 is refused."""
    if trained.evidence == "serves_worse":
        return "Under your whole search the new model serves worse than that search alone, so it is no use."
    return "Training found no significant gain over BM25, so the new model is no use. More weeks of clicks may help."


@dataclass(frozen=True)
class Uploaded:
    """Says how much of the click table a run has uploaded."""

    pairs: int
    bytes: int
    table_pairs: int
    """How many the whole table has."""


@dataclass(frozen=True)
class Retrained:
    """Says what one retraining did, and why."""

    promoted: bool = False
    refused: bool = False
    """Whether a log or a model failed a check. If neither this nor `promoted` holds, there was nothing to do."""
    reason: str = ""
    kind: Literal["training", "refresh"] | None = None
    model: str | None = None
    """The id of the model that serves now."""
    name: str | None = None
    log: Period | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    """The days that this run found broken, each with the reason."""
    judged: Judged | None = None
    trained: Trained | None = None
    latest: Comparison | None = None
    earlier: Comparison | None = None
    retired: tuple[str, ...] = ()
    backfill_error: str | None = None
    """Why the k-NN index was not brought up to date, if a model was promoted all the same."""
    seconds: float = 0
    mode: Mode | None = None
    uploaded: Uploaded | None = None

    def refusing(self, reason: str) -> Self:
        """Makes this a refusal."""
        return replace(self, refused=True, reason=reason)


@dataclass(frozen=True)
class Candidate:
    """Clicks, and perhaps new towers, that have passed every check, with all that their promotion records."""

    result: Retrained
    clicks: Counted
    usual: UsualTraffic
    model: Bundle | None = None
    """None for a refresh."""
    served: ClickTable | None = None
    """The deployment's table, if it has been downloaded, so that only a delta need be uploaded."""
