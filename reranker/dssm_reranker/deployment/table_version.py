"""What a deployment knows of one version of its click table. TableVersion.java reads the same record."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Self

from pydantic import Field

from dssm_encoder.clicks.part import Part
from dssm_encoder.clicks.table import Keying
from dssm_encoder.formats.manifest import Period, content_id
from dssm_reranker.deployment.parts import Record, UsualTraffic

KEYS_CHECKED = 40


class TablePart(Record):
    """Names a base or a delta in the registry."""

    id: str
    size: int
    sha256: str
    scale: float = 1
    """The share of its clicks that has not faded since it was written."""

    @classmethod
    def of(cls, part: Part) -> Self:
        """Describes a new part."""
        sha256 = hashlib.sha256(part.content).hexdigest()
        return cls(id=f"clicks-{sha256[:16]}", size=len(part.content), sha256=sha256)


class TableVersion(Record):
    """One whole state of the clicks: a base, and the deltas on top of it."""

    id: str
    keying: Keying
    parts: tuple[TablePart, ...]
    pairs: int
    context: str | None = None
    """The log's column that its contexts are from."""
    as_of: datetime | None = None
    """The time at which a click counts in full. None for a log with no times."""
    log: Period | None = None
    made: datetime = Field(default_factory=lambda: datetime.now(UTC))
    usual: UsualTraffic | None = None
    most_clicked: tuple[str, ...] = ()
    """Some keys, by which `status` sees whether the index still has them."""
    trained: str | None = None
    """The model that was promoted with it. None for a refresh."""
    replaces: tuple[str, ...] = ()
    """The models whose own clicks it takes the place of."""


def version_id(keying: Keying, parts: Sequence[TablePart]) -> str:
    """Names a version by a hash of all that decides how it ranks."""
    return content_id([keying.model_dump(), [(part.id, part.scale) for part in parts]])
