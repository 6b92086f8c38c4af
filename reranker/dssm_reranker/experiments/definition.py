"""An online experiment's definition, and which arm a client is in. Experiment.java is its twin."""

import hashlib
from bisect import bisect_right
from datetime import datetime
from itertools import accumulate
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Metric = Literal["ctr", "rr", "conversion", "cart", "revenue"]
METRIC_NAMES: dict[Metric, str] = {
    "ctr": "click-through",
    "rr": "reciprocal rank of the first click",
    "conversion": "conversion",
    "cart": "add-to-cart",
    "revenue": "revenue per search",
}
BM25 = "bm25"
INTERLEAVED = "interleaved"
"""The arm of every search in an interleaved experiment."""
BOTH = "both"
"""The team of the hits at the top on which two interleaved rankings agree."""

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,99}$")]


def amount(metric: Metric, value: float) -> str:
    """Writes a metric's value for people.

    >>> amount("ctr", 0.5698), amount("rr", 0.5698), amount("revenue", 1234.5)
    ('57.0%', '0.570', '1,234.50')
    """
    return format(value, {"rr": ".3f", "revenue": ",.2f", "ctr": ".1%"}.get(metric, ".2%"))


class Arm(BaseModel):
    """One of the rankings that an experiment compares, and its share of the clients."""

    model_config = ConfigDict(frozen=True)

    name: Name
    model: str | None
    """None is BM25."""
    weight: float | None
    share: Annotated[int, Field(ge=1, le=10_000)]
    label: str | None = None
    """What to call it in a report, if its name is a model's id."""

    @property
    def shown_as(self) -> str:
        """What people read."""
        return self.label or ("BM25" if self.name == BM25 else self.name)


class Experiment(BaseModel):
    """An A/B test, or an interleaving of two arms, as a deployment stores it."""

    model_config = ConfigDict(frozen=True)

    name: Name
    arms: Annotated[tuple[Arm, ...], Field(min_length=2, max_length=10)]
    """The first is the control."""
    metric: Metric
    """The primary one. The others are guardrails."""
    interleaved: bool
    clients: Annotated[int, Field(ge=1)]
    """The planned size, near which the analysis is most sensitive."""
    started: datetime
    stopped: datetime | None = None
    holdout: bool = False
    """Whether the first arm is whichever model serves, and the second is BM25, which it is then compared with."""

    @model_validator(mode="after")
    def _arms_fit(self) -> Self:
        names = [BOTH, INTERLEAVED, *(arm.name for arm in self.arms)]
        if len(set(names)) < len(names):
            raise ValueError(f"each arm needs a name of its own, other than {BOTH} and {INTERLEAVED}")
        two_equal_arms = len(self.arms) == 2 and self.arms[0].share == self.arms[1].share
        if self.interleaved and not two_equal_arms:
            raise ValueError("interleaving takes two arms, with equal shares")
        return self

    @property
    def compared(self) -> tuple[Arm, ...]:
        """The arms, starting with the one that the others are measured against."""
        return self.arms[::-1] if self.holdout else self.arms

    def assign(self, client_id: str) -> Arm:
        """Returns the arm that a client is in, which is the same on every call.

        It goes by the first 8 bytes of the SHA-256 of `name:client_id`, modulo the sum of the shares.
        """
        salted_id = f"{self.name}:{client_id}".encode(errors="replace")
        digest = hashlib.sha256(salted_id).digest()
        cumulative_shares = list(accumulate(arm.share for arm in self.arms))
        bucket = int.from_bytes(digest[:8]) % cumulative_shares[-1]
        return self.arms[bisect_right(cumulative_shares, bucket)]

    def for_plugin(self) -> dict[str, Any]:
        """Returns the part of the definition that the plugin needs to assign clients and to rank for them."""
        return self.model_dump(include={"name", "arms", "interleaved"}, exclude_none=True)
