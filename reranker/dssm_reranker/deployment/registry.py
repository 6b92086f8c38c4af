"""The cluster's copy of each deployed model. ModelIndex.java reads it.

A model is one entry, which holds its manifest, and a document for each chunk of each file.
"""

import base64
import hashlib
import tempfile
from pathlib import Path
from typing import NamedTuple

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.click_memory import ClickMemory
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import ALPHABET, CLICKS, KNOWN, MANIFEST, MAX_BUNDLE_BYTES, Manifest
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.text.alphabet import Alphabet
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.hidden_index import ensure_hidden_index
from dssm_reranker.errors import DamagedModel, DssmError, Unsupported

INDEX = ".dssm-models"
FORMAT = 1
_CHUNK_BYTES = 2**20


class _Entry(NamedTuple):
    manifest: Manifest
    manifest_text: str


class _Chunk(NamedTuple):
    id: str
    file: str
    offset: int


def upload(cluster: Cluster, bundle: Bundle, progress: Progress = SILENT) -> None:
    """Copies a bundle into the cluster. Uploading a model again repairs a damaged copy."""
    ensure_hidden_index(cluster, INDEX)
    chunks = _chunks(bundle.manifest)
    for done, chunk in enumerate(chunks, 1):
        with (bundle.path / chunk.file).open("rb") as file:
            file.seek(chunk.offset)
            data = base64.b64encode(file.read(_CHUNK_BYTES)).decode()
        cluster.request("PUT", INDEX, "_doc", chunk.id, body={"data": data})
        progress.advance("Uploading the model", done, len(chunks))
    # The entry goes last, so that a node never reads half a model. Elasticsearch's nodes see it once it is refreshed.
    text = (bundle.path / MANIFEST).read_text(encoding="utf-8-sig")
    entry = {"format": FORMAT, "manifest": text, "sha256": hashlib.sha256(text.encode()).hexdigest()}
    cluster.request("PUT", INDEX, "_doc", bundle.manifest.id, body=entry, refresh=True)


def read_manifest(cluster: Cluster, model: str) -> Manifest:
    """Reads a model's manifest, without its files. Raises `DamagedModel` if it is missing or can't be read."""
    return _read_entry(cluster, model).manifest


def download(cluster: Cluster, model: str, folder: Path) -> Bundle:
    """Copies a model into a folder, with the same checks as any other bundle gets. Raises `DamagedModel`."""
    manifest, manifest_text = _read_entry(cluster, model)
    total_bytes = sum(file.size for file in manifest.files.values())
    if manifest.id != model or total_bytes > MAX_BUNDLE_BYTES:
        raise _damaged(model)
    folder.mkdir(exist_ok=True)
    (folder / MANIFEST).write_text(manifest_text, encoding="utf-8")
    for name in manifest.files:
        (folder / name).write_bytes(_read_file(cluster, manifest, name))
    try:
        return Bundle.open(folder)
    except DssmError as error:
        raise _damaged(model) from error


def load(cluster: Cluster, model: str) -> Encoder:
    """Downloads a model, and opens it. Raises `DamagedModel`."""
    with tempfile.TemporaryDirectory(prefix="dssm-model-") as folder:
        return Encoder(download(cluster, model, Path(folder)).path)


def read_known(cluster: Cluster, model: str) -> Known | None:
    """Reads what a model saw in training. Returns None for a bundle of format 1, which doesn't say."""
    manifest = read_manifest(cluster, model)
    if KNOWN not in manifest.files:
        return None
    return Known.from_bytes(_read_file(cluster, manifest, KNOWN))


def read_memory(cluster: Cluster, model: str) -> ClickMemory | None:
    """Reads the clicks that a model remembers. Returns None if it has none."""
    manifest = read_manifest(cluster, model)
    if CLICKS not in manifest.files:
        return None
    alphabet = Alphabet.model_validate_json(_read_file(cluster, manifest, ALPHABET))
    return ClickMemory(_read_file(cluster, manifest, CLICKS), alphabet) or None


def delete(cluster: Cluster, model: str) -> None:
    """Deletes a model. It finds the chunks by their ids, so that it also clears what an interrupted upload left."""
    if not cluster.find(INDEX, "_refresh"):
        return
    listing = cluster.request("POST", INDEX, "_search", body={"size": 10_000, "_source": False})
    for hit in listing["hits"]["hits"]:
        if hit["_id"].partition(":")[0] == model:
            cluster.delete(INDEX, "_doc", hit["_id"])


def _read_entry(cluster: Cluster, model: str) -> _Entry:
    entry = cluster.find(INDEX, "_doc", model).get("_source", {})
    if entry.get("format", 0) > FORMAT:
        raise Unsupported(f"Model {model} was deployed by a later release. Upgrade dssm-rerank.")
    try:
        return _Entry(Manifest.model_validate_json(entry["manifest"]), entry["manifest"])
    except (KeyError, ValueError) as error:
        raise _damaged(model) from error


def _read_file(cluster: Cluster, manifest: Manifest, name: str) -> bytes:
    documents = (cluster.find(INDEX, "_doc", chunk.id) for chunk in _chunks(manifest) if chunk.file == name)
    try:
        return b"".join(base64.b64decode(document["_source"]["data"]) for document in documents)
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(manifest.id) from error


def _damaged(model: str) -> DamagedModel:
    return DamagedModel(f"Model {model} is missing from {INDEX}, or damaged. Run `deploy(model)` for it again.")


def _chunks(manifest: Manifest) -> list[_Chunk]:
    chunks = []
    for name, file in manifest.files.items():
        for offset in range(0, file.size, _CHUNK_BYTES):
            chunks.append(_Chunk(f"{manifest.id}:{name}:{offset}", name, offset))
    return chunks
