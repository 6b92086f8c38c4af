"""Decides what a run uploads: a delta on top of the serving table, or a new base."""

from typing import NamedTuple

from dssm_encoder.clicks.building import delta_between
from dssm_encoder.clicks.part import Part
from dssm_encoder.clicks.table import ClickTable
from dssm_reranker.clicks.counting import Counted
from dssm_reranker.deployment.table_version import TablePart, TableVersion

_MAX_DELTAS = 8
"""A search looks for each hit's popularity in all of them."""
_MAX_DELTA_BYTES = 25_000_000
"""Of all of them together."""


class Upload(NamedTuple):
    """The parts of the next version. The last is new."""

    parts: list[TablePart]
    new: Part


def next_upload(counted: Counted, version: TableVersion | None, table: ClickTable | None) -> Upload:
    """Keeps all of the serving version's parts if it can, or else its base. `table` is that version, downloaded."""
    whole = counted.whole
    if version is None or table is None or version.keying != counted.keying:
        return Upload([TablePart.of(whole)], whole)

    faded = counted.share_left_since(version.as_of)
    for kept, most_bytes in ((len(version.parts), len(whole.content)), (1, len(whole.content) // 2)):
        if kept <= _MAX_DELTAS:
            delta = delta_between(ClickTable([(part, scale * faded) for part, scale in table.parts[:kept]]), whole)
            parts = [*(part.but(scale=part.scale * faded) for part in version.parts[:kept]), TablePart.of(delta)]
            if parts[-1].size < most_bytes and sum(part.size for part in parts[1:]) <= _MAX_DELTA_BYTES:
                return Upload(parts, delta)
    return Upload([TablePart.of(whole)], whole)
