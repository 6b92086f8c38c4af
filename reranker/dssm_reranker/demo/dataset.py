"""A folder with a corpus, judgments in three splits, and a query: what the demo and the benchmarks run on."""

import csv
import gzip
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from opensearchpy.helpers import streaming_bulk

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster.connection import Cluster, Json, reason
from dssm_reranker.errors import InvalidInput
from dssm_reranker.query.template import QueryTemplate

SPLITS = ("train", "dev", "test")
_CORPUS = "corpus.jsonl.gz"
_FILES = (_CORPUS, *(f"{split}.tsv.gz" for split in SPLITS), "query.json", "dataset.json")
_BATCH = 1000

Judgment = tuple[str, str, str, float]
"""query_id, query, doc_id, grade."""


@dataclass(frozen=True)
class Dataset:
    """A corpus, its judgments and its query. docs/reference.md describes the folder."""

    folder: Path
    template: QueryTemplate
    fields: Sequence[str]
    index_body: Json

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Checks a folder, and reads its description."""
        folder = Path(folder)
        lacking = [name for name in _FILES if not (folder / name).is_file()]
        if lacking:
            raise InvalidInput(f"{folder} is not a dataset: it lacks {', '.join(lacking)}. See docs/reference.md.")
        try:
            description = json.loads((folder / "dataset.json").read_bytes())
            fields, index_body = list(description["fields"]), dict(description["index"])
        except (KeyError, TypeError, ValueError) as error:
            raise InvalidInput(
                f'{folder / "dataset.json"} must be JSON with "fields" and "index" ({error}).'
            ) from error
        return cls(folder, QueryTemplate.read(folder / "query.json"), fields, index_body)

    @classmethod
    def write(
        cls,
        folder: Path,
        documents: Iterable[Mapping[str, Any]],
        judgments: Mapping[str, Iterable[Judgment]],
        query: Json,
        fields: Sequence[str],
    ) -> Self:
        """Writes a new dataset. Each document has its `_id`, and `judgments` has each of `SPLITS`."""
        folder.mkdir(parents=True, exist_ok=True)
        with gzip.open(folder / _CORPUS, "wt", encoding="utf-8") as corpus:
            corpus.writelines(json.dumps(document) + "\n" for document in documents)
        for split in SPLITS:
            with gzip.open(folder / f"{split}.tsv.gz", "wt", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter="\t").writerows(
                    [("query_id", "query", "doc_id", "grade"), *judgments[split]]
                )
        analysis = {"analyzer": {"default": {"type": "english"}}}
        index = {"settings": {"number_of_shards": 1, "number_of_replicas": 0, "analysis": analysis}}
        (folder / "query.json").write_text(json.dumps(query, indent=2))
        (folder / "dataset.json").write_text(json.dumps({"fields": fields, "index": index}, indent=2))
        return cls.open(folder)

    def judgments(self, split: str) -> Path:
        return self.folder / f"{split}.tsv.gz"

    def documents(self) -> Iterator[tuple[str, Json]]:
        """Yields each document's id and source."""
        number = 0
        try:
            with gzip.open(self.folder / _CORPUS, "rt", encoding="utf-8-sig") as corpus:
                for number, line in enumerate(corpus, 1):  # noqa: B007
                    if line.strip():
                        source = dict(json.loads(line))
                        yield str(source.pop("_id")), source
        except (EOFError, KeyError, OSError, TypeError, ValueError) as error:
            raise InvalidInput(
                f"{self.folder / _CORPUS} must be gzipped JSON Lines, each with an _id. At line {number:,}: {error}."
            ) from error

    def load(self, cluster: Cluster, index: str, progress: Progress = SILENT) -> int:
        """Create `index` and fill it. Returns the number of documents."""
        cluster.request("PUT", index, body=self.index_body)
        return index_documents(cluster, index, self.documents(), progress)


def index_documents(
    cluster: Cluster, index: str, documents: Iterable[tuple[str, Json]], progress: Progress = SILENT
) -> int:
    """Indexes documents, each with its id, and refreshes. Returns how many there were."""
    actions = ({"_id": id, "_source": source} for id, source in documents)
    done = 0
    for succeeded, item in streaming_bulk(
        cluster.client, actions, _BATCH, raise_on_error=False, max_retries=8, index=index, request_timeout=120
    ):
        if not succeeded:
            raise InvalidInput(f"The engine refused document {item['index']['_id']!r}: {reason(item['index'])}.")
        done += 1
        if done % _BATCH == 0:
            progress.advance("Indexing", done, None)
    progress.advance("Indexing", done, done)
    cluster.request("POST", index, "_refresh")
    return done
