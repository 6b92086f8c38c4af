"""Downloads MSRD: films, and queries labelled by Toloka crowd workers for Metarank Labs (CC BY-SA 4.0)."""

import csv
import gzip
import hashlib
import json
import urllib.request
import zlib
from collections.abc import Mapping
from pathlib import Path

from dssm_reranker.demo.dataset import SPLITS, Dataset, Judgment
from dssm_reranker.errors import Unavailable

SOURCE = (
    "https://raw.githubusercontent.com/elastic/elasticsearch-labs/77567655e8343607538e2ef203b4c0b322526d93"
    "/notebooks/search/sample_data/learning-to-rank"
)
HASHES = {
    "movies-corpus.jsonl.gz": "e7dbd5a64fd4ec15d9224795eda8d833fa12da871620ea661a36cca6eefabb00",
    "movies-judgments.tsv.gz": "38f64a511f48192fb2eeea02b54ca0420876a611072e57c1ab773adddc84ce3e",
}
_MAX_BYTES = 100 * 2**20
_SEARCHED = ["title^4", "overview", "tags", "genres", "director", "actors", "characters"]
_EMBEDDED = ["title", "year", "director", "actors", "characters"]


def download_msrd(folder: Path, source: str = SOURCE, hashes: Mapping[str, str] = HASHES) -> Dataset:
    """Writes MSRD to `folder` as a dataset. A tenth of the queries each go to test and dev, by their CRC32."""
    corpus, table = (_download(f"{source}/{name}", sha256) for name, sha256 in hashes.items())
    films = {str(film["id"]): film for film in map(json.loads, filter(None, corpus))}
    judgments: dict[str, list[Judgment]] = {split: [] for split in SPLITS}
    for row in csv.DictReader(table, delimiter="\t"):
        if row["doc_id"] in films:
            split = {0: "test", 1: "dev"}.get(zlib.crc32(row["query"].encode()) % 10, "train")
            judgments[split].append((row["query_id"], row["query"], row["doc_id"], float(row["grade"])))
    query = {"query": {"multi_match": {"query": "%SearchText%", "fields": _SEARCHED, "type": "most_fields"}}}
    return Dataset.write(folder, (film | {"_id": id} for id, film in films.items()), judgments, query, _EMBEDDED)


def _download(url: str, sha256: str) -> list[str]:
    """The lines of a gzipped file."""
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read(_MAX_BYTES)
    except OSError as error:
        raise Unavailable(
            f"Could not download {url}: {error}. Check the network, or give `dataset` a folder."
        ) from error
    found = hashlib.sha256(content).hexdigest()
    if found != sha256:
        raise Unavailable(f"{url} has the SHA-256 {found}, not {sha256}. Try again, or give `dataset` a folder.")
    return gzip.decompress(content).decode().split("\n")
