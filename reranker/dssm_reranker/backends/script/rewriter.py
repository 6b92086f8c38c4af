"""A backfill's writes without the plugin.

Each document is indexed again from its own bytes, at its own version, as `external_gte`. So no user-defined value
changes, and the write is refused if an edit or a delete has raised the version meanwhile. An update would do neither:
the engine would spell the values anew, and add 1 to the version.
"""

import functools
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from dssm_encoder.encoder import Encoder
from dssm_reranker.backends.rewriting import Outcome
from dssm_reranker.backends.script.stored_documents import Document, read_documents
from dssm_reranker.cluster.connection import Cluster, Json, reason
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import Page, pages
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.embedding import embed, with_vectors
from dssm_reranker.deployment.record import Deployment

_WAIT_FOR_A_SHARD = "10s"
"""Well within the time for which an index remembers a deletion."""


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
        sent = []
        lines = []
        for document, vectors, current in zip(documents, embedded, self._read_now(documents), strict=True):
            if current is None:
                outcome.refused[document.address["_id"]] = "its _source is not plain JSON"
            elif current.error:
                outcome.transient_failure = reason(current.error)
            elif not current.found or current.seq_no != document.seq_no:
                outcome.conflicts += 1
            else:
                sent.append(document)
                lines += _bulk_lines(document, current, vectors)
        if sent:
            self._send(sent, b"\n".join([*lines, b""]), outcome)
        return outcome

    def _send(self, documents: Sequence[Document], bulk: bytes, outcome: Outcome) -> None:
        # It is never sent twice: after a wait, the documents must be read again.
        options: Json = {"pipeline": "_none", "timeout": _WAIT_FOR_A_SHARD, "retry": False}
        answer = self.cluster.request("POST", "_bulk", body=bulk, **options)
        for document, item in zip(documents, answer["items"], strict=True):
            if item["index"].get("result") == "created":
                self._delete_again(document, item["index"])
                outcome.conflicts += 1
            else:
                outcome.add(item["index"])

    def _delete_again(self, document: Document, created: Json) -> None:
        """The write took so long on its way that the engine had forgotten the document's deletion."""
        unchanged = {"if_seq_no": created["_seq_no"], "if_primary_term": created["_primary_term"]}
        action = {"delete": document.address | unchanged}
        self.cluster.request("POST", "_bulk", body=json.dumps(action) + "\n")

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


def _bulk_lines(document: Document, current: _Current, vectors: Json) -> list[bytes]:
    action = {"index": document.address | {"version": current.version, "version_type": "external_gte"}}
    source = with_vectors(current.source, vectors)
    # In JSON a line break can stand only between tokens.
    on_one_line = source.replace(b"\n", b" ").replace(b"\r", b" ")
    return [json.dumps(action).encode(), on_one_line]
