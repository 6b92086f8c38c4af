"""The clicks that a bundle carries. Its model reads them until its deployment's click table is next refreshed."""

from typing import Literal, NamedTuple

from dssm_encoder.clicks.format_3 import Format3Clicks
from dssm_encoder.clicks.part import Part
from dssm_encoder.clicks.table import NO_CLICKS, UNFADED, Clicks, ClickTable, Keying

ClicksFormat = Literal[1, 2]
"""1 is the layout of bundle 3, which a model that was trained from such a bundle inherits. 2 is a table's base."""


class OwnClicks(NamedTuple):
    """Holds a bundle's clicks.bin, and what its manifest says of it."""

    content: bytes = b""
    format: ClicksFormat = 2
    id_field: str | None = None

    @property
    def pairs(self) -> int:
        """How many pairs of a query and a document it has. Either layout starts with that number."""
        return int.from_bytes(self.content[:4], "little")

    def open(self) -> Clicks:
        """Readies it for searches."""
        if not self.content:
            return NO_CLICKS
        if self.format == 1:
            return Format3Clicks(self.content)
        return ClickTable([(Part(self.content), UNFADED)], Keying(id_field=self.id_field))
