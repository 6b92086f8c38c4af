"""What the user says of their logs, and what is reported back of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dssm_encoder.formats.manifest import Period
from dssm_reranker.clicks.logs.actions import Meanings
from dssm_reranker.clicks.logs.times import DateOrder
from dssm_reranker.data.database import sql_string
from dssm_reranker.data.places import File
from dssm_reranker.errors import InvalidInput


@dataclass(frozen=True)
class Logs:
    """Where the click logs are, and how to read them."""

    files: Sequence[File] = ()
    """Web servers' logs, tables, or UBI exports."""
    ubi_indexes: str | None = None
    """The cluster's indexes to read UBI from, comma-separated."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For a role such as `doc_id`, the header that a table has for it, or the path of a nested field."""
    dates: DateOrder | None = None
    """Needed only where the dates can be read both ways."""
    actions: Meanings = field(default_factory=dict)
    only_clicks: bool = False
    """Whether each row is a click, in a table that doesn't say."""
    indexes: Sequence[str] = ()
    """Names or patterns of the cluster's indexes that hold a log of any kind."""
    search_url: str | None = None
    document_url: str | None = None
    """What the URLs of a site's searches, and of its documents, look like."""
    exclude: Sequence[Period] = ()
    """Ranges of time whose events are left out."""
    salt: str = ""
    """It goes into the pseudonyms of a web server's clients, so that those of two states can't be matched."""
    with_revenue: bool = True
    """Whether the amounts are read. Where they are of no use, a bad one must not stop the work."""
    copies: Mapping[File, Path] = field(default_factory=dict)
    """For a file, a copy of some of its lines, which is read in its place."""
    is_followed: bool = False
    """Whether its files are read batch by batch."""
    is_partial: bool = False
    """Whether these are only the latest events of a log, which needn't have every column of it."""

    def __post_init__(self) -> None:
        if not (self.files or self.indexes or self.ubi_indexes):
            raise InvalidInput("Give log files, or `ubi=True` to read the cluster's UBI indexes.")

    def origin_sql(self, file: File) -> str:
        """Returns the SQL for a hash that tells one of the files from the others.

        It seeds the split of a log with no times, so it stays the same when the logs move to another folder.
        """
        name = self._short_name(file)
        return f"hash({sql_string(name)}, {self._namesakes[name].index(file)})"

    @cached_property
    def _namesakes(self) -> dict[str, list[File]]:
        namesakes: dict[str, list[File]] = {}
        for file in self.files:
            namesakes.setdefault(self._short_name(file), []).append(file)
        return namesakes

    def _short_name(self, file: File) -> str:
        # A file that is followed is not read together with its namesakes in other folders.
        return "/".join(file.parts[-2 if self.is_followed else -1 :])


@dataclass(frozen=True)
class Read:
    """What was found in one file, or in some indexes."""

    source: str
    records: dict[str, int]
    """How many there were of each kind."""
    columns: dict[str, str]
    """For each role that it has, the column that was taken."""
    unused: list[str]
    """Its other columns."""
    placeholders: int = 0
    """How many rows had `(not set)` or `(other)` for their query text or document."""
