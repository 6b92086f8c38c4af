"""What a backfill asks of whatever stores vectors: the plugin in the documents, or Python in a k-NN index."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dssm_reranker.cluster.connection import Json, reason
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import Page
from dssm_reranker.errors import EngineError, NotPermitted


@dataclass
class Outcome:
    """What became of one batch of writes."""

    written: int = 0
    conflicts: int = 0
    """Documents that the application changed or deleted first. They were left as it made them."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why the engine refused each of these ids, as it would again."""
    transient_failure: str | None = None
    """Why some writes must be tried again: a lost node, a full queue."""

    def add(self, result: Json) -> None:
        """Counts one item of a bulk's answer. Raises if no other write to its index can succeed either."""
        cause = result.get("error")
        status = result["status"]
        if cause is None:
            self.written += 1
        elif cause["type"] == "version_conflict_engine_exception":
            self.conflicts += 1
        elif cause["type"] == "cluster_block_exception" and status != 503:
            raise EngineError(reason(cause), status, blocked=True)
        elif status == 403:
            raise NotPermitted(f"{reason(cause)}. docs/operations.md lists each command's privileges.", status)
        elif status == 400:
            self.refused[result["_id"]] = reason(cause)
        else:
            self.transient_failure = reason(cause)


class Rewriter(Protocol):
    """Stores the vectors that documents should have. The documents' values and versions stay as they are."""

    @property
    def max_passes(self) -> int:
        """How often it may go through an index whose documents keep needing a write."""

    def count(self, indexes: Sequence[Index]) -> int:
        """Counts the documents that need writing."""

    def pages(self, index: Index) -> Iterator[Page]:
        """Yields the pages that one pass must look at."""

    def rewrite(self, page: Page, batch: int) -> Iterator[Outcome]:
        """Writes the documents that need it, at most `batch` at a time. No edit or delete is undone."""
