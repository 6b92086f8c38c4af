"""A backfill's writes without the plugin.

Each document is indexed again from its own bytes, at its own version, so that neither changes. In an update, the
engine would spell the values anew, and add 1 to the version.
"""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from dssm_encoder.encoder import Encoder
from dssm_reranker.backends.rewriting import Outcome
from dssm_reranker.backends.script.overwriting import Overwrite, overwrite, put_back
from dssm_reranker.backends.script.stored_documents import Document, read_documents
from dssm_reranker.cluster.connection import Cluster, Json, reason
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import Page, pages
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.embedding import embed, with_vectors
from dssm_reranker.deployment.record import Deployment


class _Current(msgspec.Struct, rename={"seq_no": "_seq_no", "version": "_version", "source": "_source"}):
    """One answer of `_mget`."""

    found: bool = False
    error: Json | None = None
    seq_no: int = -1
    version: int = -1
    source: msgspec.Raw = msgspec.Raw(b"{}")


class _Answers(msgspec.Struct):
    docs: list[_Current]


@dataclass(frozen=True)
class ScriptRewriter:
    """Implements `Rewriter` by reading documents, encoding them here, and indexing them again."""

    cluster: Cluster
    deployment: Deployment
    retired: Sequence[str]
    """The vector fields to drop."""
    hiding_vectors: Collection[str]
    """The indexes that leave user-defined dense vectors out of `_source`, unless they are asked for."""
    max_passes: int

    def count(self, indexes: Sequence[Index]) -> int:
        """Reads every document, to count those that need writing."""
        count = 0
        for index in indexes:
            count += sum(len(self._outdated(page)) for page in self.pages(index))
        return count

    def pages(self, index: Index) -> Iterator[Page]:
        """Yields every page, since only reading a document can tell that its vector is stale."""
        return pages(self.cluster, index)

    def rewrite(self, page: Page, batch: int) -> Iterator[Outcome]:
        """Writes the page's documents that need it, at most `batch` at a time."""
        outdated = self._outdated(page)
        for start in range(0, len(outdated), batch):
            yield self._write(outdated[start : start + batch])

    @functools.cached_property
    def _encoders(self) -> list[Encoder]:
        model_by_field = {model.vector_field: model.id for model in self.deployment.models}
        return [registry.load(self.cluster, model) for model in model_by_field.values()]

    def _outdated(self, page: Page) -> list[Document]:
        documents = read_documents(self.cluster, page, self.deployment, retired=self.retired)
        return [document for document in documents if self._needs_writing(document)]

    def _needs_writing(self, document: Document) -> bool:
        if any(field in document.indexed for field in self.retired):
            return True
        return any(document.is_outdated(model, knn=self.deployment.knn) for model in self.deployment.models)

    def _write(self, documents: Sequence[Document]) -> Outcome:
        """A search can show a document long after its deletion, so each is read again just before it is written."""
        sources = [document.source for document in documents]
        ids = [document.address["_id"] for document in documents]
        embedded = embed(ids, sources, self._encoders, knn=self.deployment.knn)
        outcome = Outcome()
        writes = []
        for document, vectors, current in zip(documents, embedded, self._read_now(documents), strict=True):
            if current is None:
                outcome.refused[document.address["_id"]] = "its _source is not plain JSON"
            elif current.error:
                outcome.transient_failure = reason(current.error)
            elif not current.found or current.seq_no != document.seq_no:
                outcome.conflicts += 1
            else:
                source = with_vectors(current.source, vectors)
                writes.append(Overwrite(document.address, current.version, source, replaces=current.seq_no))
        if writes:
            self._send(writes, outcome)
        return outcome

    def _send(self, writes: Sequence[Overwrite], outcome: Outcome) -> None:
        results = overwrite(self.cluster, writes)
        # This comes first, since counting a failure can raise.
        put_back(self.cluster, [result.undo for result in results if result.undo])
        for item, undo in results:
            if undo:
                outcome.conflicts += 1
            else:
                outcome.add(item)

    def _read_now(self, documents: Sequence[Document]) -> Sequence[_Current | None]:
        """Gets each document as it is now.

        It gives None for a source that the engine took, but isn't JSON, such as one with comments.
        """
        hides_vectors = documents[0].address["_index"] in self.hiding_vectors
        params: Json = {"_source_exclude_vectors": False} if hides_vectors else {}
        body = {"docs": [document.address for document in documents]}
        text = self.cluster.request("POST", "_mget", body=body, raw=True, **params)
        try:
            return msgspec.json.decode(text, type=_Answers).docs
        except (msgspec.DecodeError, UnicodeError):
            if len(documents) == 1:
                return [None]
            # One such source spoils the whole answer, so each is read alone.
            one_by_one: list[_Current | None] = []
            for document in documents:
                one_by_one += self._read_now([document])
            return one_by_one
