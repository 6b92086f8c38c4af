"""Makes the next version of a click table: a delta on top of the serving one, or a new base."""

from typing import Any

from dssm_encoder.clicks.part import Part
from dssm_encoder.clicks.table import Keying
from dssm_reranker.data.database import Database
from dssm_reranker.deployment.table_version import KEYS_CHECKED, TablePart, TableVersion, version_id
from dssm_reranker.learning.counting import count_clicks
from dssm_reranker.learning.findings import DAY_SECONDS
from dssm_reranker.learning.state import Ledger

_MAX_DELTAS = 5
"""A search looks for each hit's popularity in all of them."""
_MAX_DELTA_BYTES = 10_000_000
"""Of all of them together."""


def next_version(
    db: Database, ledger: Ledger, keying: Keying, serving: TableVersion | None
) -> tuple[TableVersion, Part]:
    """Counts the state's clicks. Returns the version, and its last part, which is the only new one."""
    speeds = ledger.calibration.speeds
    clock = ledger.clock
    described = {
        "keying": keying,
        "speeds": speeds,
        "learner": ledger.id,
        "settings": ledger.settings,
        "log": ledger.log,
    }

    if serving and serving.log and (serving.learner, serving.speeds) == (ledger.id, speeds):
        days = (clock - serving.log.last.timestamp()) / DAY_SECONDS
        parts = [_faded(part, days, speeds.half_life_days) for part in _worth_keeping(serving.parts, ledger.clicks)]
        delta = count_clicks(db, speeds, clock, since=parts[-1].through)
        base, *deltas = parts = [*parts, TablePart.of(delta, ledger.clicks)]
        if sum(part.size for part in deltas) <= min(base.size, _MAX_DELTA_BYTES):
            kept = serving.model_dump(include={"pairs", "most_clicked"})
            return _version(parts, kept | described), delta

    whole = count_clicks(db, speeds, clock)
    parts = [TablePart.of(whole, ledger.clicks)]
    kept = {"pairs": whole.pairs, "most_clicked": whole.most_clicked(KEYS_CHECKED)}
    return _version(parts, kept | described), whole


def _version(parts: list[TablePart], described: dict[str, Any]) -> TableVersion:
    id = version_id(described["keying"], described["speeds"], parts)
    return TableVersion(id=id, parts=tuple(parts), **described)


def _worth_keeping(parts: tuple[TablePart, ...], clicks: int) -> list[TablePart]:
    """A delta is merged into the new one if it has fewer clicks than have come since. So each is uploaded seldom."""
    kept = list(parts[:_MAX_DELTAS])
    while len(kept) > 1 and kept[-1].through - kept[-2].through < clicks - kept[-1].through:
        kept.pop()
    return kept


def _faded(part: TablePart, days: float, half_lives: tuple[float, ...]) -> TablePart:
    return part.but(scales=[scale * 0.5 ** (days / one) for scale, one in zip(part.scales, half_lives, strict=True)])
