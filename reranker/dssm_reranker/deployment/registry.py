"""The cluster's copy of each deployed model. ModelIndex.java reads it.

A model is one entry, which holds its manifest, and a document for each chunk of each file.
"""

import base64
import hashlib
import tempfile
from pathlib import Path

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import KNOWN, MANIFEST, MAX_BUNDLE_BYTES, Manifest
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.hidden_index import ensure_hidden_index
from dssm_reranker.errors import DssmError

INDEX = ".dssm-models"
FORMAT = 1
_CHUNK_BYTES = 2**20


def upload(cluster: Cluster, bundle: Bundle, progress: Progress = SILENT) -> None:
    """Writing a model again mends a damaged copy. The entry goes last, so a node never reads half a model."""
    ensure_hidden_index(cluster, INDEX)
    chunks = _chunks(bundle.manifest)
    for done, (chunk_id, name, offset) in enumerate(chunks, 1):
        with (bundle.path / name).open("rb") as file:
            file.seek(offset)
            data = base64.b64encode(file.read(_CHUNK_BYTES)).decode()
        cluster.request("PUT", INDEX, "_doc", chunk_id, body={"data": data})
        progress.advance("Uploading the model", done, len(chunks))
    text = (bundle.path / MANIFEST).read_text(encoding="utf-8-sig")
    entry = {"format": FORMAT, "manifest": text, "sha256": hashlib.sha256(text.encode()).hexdigest()}
    cluster.request("PUT", INDEX, "_doc", bundle.manifest.id, body=entry)


def read_manifest(cluster: Cluster, model: str) -> Manifest:
    return _entry(cluster, model)[0]


def load(cluster: Cluster, model: str) -> Encoder:
    """Downloads the bundle, which is checked as any other is when it is opened."""
    manifest, text = _entry(cluster, model)
    if manifest.id != model or sum(file.size for file in manifest.files.values()) > MAX_BUNDLE_BYTES:
        raise _damaged(model)
    with tempfile.TemporaryDirectory(prefix="dssm-model-") as folder:
        Path(folder, MANIFEST).write_text(text, encoding="utf-8")
        for name in manifest.files:
            Path(folder, name).write_bytes(_read_file(cluster, manifest, name))
        try:
            return Encoder(folder)
        except DssmError as error:
            raise _damaged(model) from error


def read_known(cluster: Cluster, model: str) -> Known | None:
    """None for a bundle of format 1, which doesn't say."""
    manifest = read_manifest(cluster, model)
    return Known.from_bytes(_read_file(cluster, manifest, KNOWN)) if KNOWN in manifest.files else None


def delete(cluster: Cluster, model: str) -> None:
    """Finds the chunks by their ids, so that it also clears what an interrupted upload left."""
    if not cluster.find(INDEX, "_refresh"):
        return
    listing = cluster.request("POST", INDEX, "_search", body={"size": 10_000, "_source": False})
    for hit in listing["hits"]["hits"]:
        if hit["_id"].partition(":")[0] == model:
            cluster.delete(INDEX, "_doc", hit["_id"])


def _entry(cluster: Cluster, model: str) -> tuple[Manifest, str]:
    entry = cluster.find(INDEX, "_doc", model).get("_source", {})
    if entry.get("format", 0) > FORMAT:
        raise DssmError(f"Model {model} was deployed by a later release. Upgrade dssm-rerank.")
    try:
        return Manifest.model_validate_json(entry["manifest"]), entry["manifest"]
    except (KeyError, ValueError) as error:
        raise _damaged(model) from error


def _read_file(cluster: Cluster, manifest: Manifest, name: str) -> bytes:
    chunks = (cluster.find(INDEX, "_doc", id) for id, file, _ in _chunks(manifest) if file == name)
    try:
        return b"".join(base64.b64decode(chunk["_source"]["data"]) for chunk in chunks)
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(manifest.id) from error


def _damaged(model: str) -> DssmError:
    return DssmError(f"Model {model} is missing from {INDEX}, or damaged. Run dssm deploy for it again.")


def _chunks(manifest: Manifest) -> list[tuple[str, str, int]]:
    return [
        (f"{manifest.id}:{name}:{offset}", name, offset)
        for name, file in manifest.files.items()
        for offset in range(0, file.size, _CHUNK_BYTES)
    ]
