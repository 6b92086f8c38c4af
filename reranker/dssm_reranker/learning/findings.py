"""What a learner finds out about a log, in the form in which a deployment records it."""

from datetime import date
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from dssm_encoder.clicks.table import Speeds

DAY_SECONDS = 86_400


class Calibration(BaseModel):
    """Says what a click is worth, and how it fades."""

    model_config = ConfigDict(frozen=True)

    speeds: Speeds = Speeds()
    worths: tuple[float, ...] = (1,)
    """Of a click at each position, from the first. Deeper ones count as the last."""
    reformulation_worth: float = 1


class Agreement(NamedTuple):
    """How many of a batch's clicks were sampled, the share of them that agree, and that share in sound traffic."""

    sampled: int
    share: float
    usual: float


class Burst(BaseModel):
    """One day's clicks on one result, which look like those of bots and are not counted."""

    model_config = ConfigDict(frozen=True)

    day: date
    query: str
    key: str
    clients: int

    def __str__(self) -> str:
        return f"{self.clients:,} clients clicked {self.key!r} for {self.query!r} on {self.day}, and look like bots."
