"""What a deployment knows of one version of its click table. TableVersion.java reads the same record."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Self

from pydantic import Field

from dssm_encoder.clicks.part import Part
from dssm_encoder.clicks.table import UNFADED, Keying, Scales, Speeds
from dssm_encoder.formats.manifest import Period, content_id
from dssm_reranker.deployment.parts import Record

KEYS_CHECKED = 40


class TablePart(Record):
    """Names a base or a delta in the registry."""

    id: str
    size: int
    sha256: str
    through: int = 0
    """How many clicks its learner had learnt when it was written."""
    scales: Scales = UNFADED

    @classmethod
    def of(cls, part: Part, through: int = 0) -> Self:
        """Describes a new part."""
        sha256 = hashlib.sha256(part.content).hexdigest()
        return cls(id=f"clicks-{sha256[:16]}", size=len(part.content), sha256=sha256, through=through)


class TableVersion(Record):
    """One whole state of the clicks: a base, and the deltas on top of it."""

    id: str
    keying: Keying
    parts: tuple[TablePart, ...]
    speeds: Speeds = Speeds()
    pairs: int
    """In its base."""
    learner: str = ""
    """The id of the state that it was counted from. Only that one can add a delta."""
    settings: str = ""
    """A hash of that state's settings."""
    log: Period | None = None
    """Its end is the time at which a click counts in full."""
    made: datetime = Field(default_factory=lambda: datetime.now(UTC))
    most_clicked: tuple[str, ...] = ()
    """Some keys, by which `status` sees whether the index still has them."""
    replaces: tuple[str, ...] = ()
    """The models whose own clicks it takes the place of."""


def version_id(keying: Keying, speeds: Speeds, parts: Sequence[TablePart]) -> str:
    """Names a version by a hash of all that decides how it ranks."""
    return content_id([keying.model_dump(), speeds.priors, [(part.id, part.scales) for part in parts]])
