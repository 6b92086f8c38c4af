"""The cluster's copy of each deployed model, and of each part of a click table. ModelIndex.java reads it.

A model is one entry, which holds its manifest, and a document for each chunk of each file. A part is one such file.
"""

import base64
import hashlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dssm_encoder.clicks.own import OwnClicks
from dssm_encoder.clicks.part import Part
from dssm_encoder.clicks.table import Clicks, ClickTable
from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import ALPHABET, CLICKS, KNOWN, MANIFEST, MAX_BUNDLE_BYTES, Manifest
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.text.alphabet import Alphabet
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.hidden_index import ensure_hidden_index
from dssm_reranker.deployment import store
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.table_version import TablePart, TableVersion
from dssm_reranker.errors import DamagedModel, DssmError, EngineError, Unsupported

INDEX = ".dssm-models"
FORMAT = 1
_CHUNK_BYTES = 2**20
_LISTED = 10_000


class _Entry(NamedTuple):
    manifest: Manifest
    manifest_text: str


def upload(cluster: Cluster, bundle: Bundle, progress: Progress = SILENT) -> None:
    """Copies a bundle into the cluster. Uploading a model again repairs a damaged copy."""
    files = {str(name): (bundle.path / name).read_bytes() for name in bundle.manifest.files}
    _upload_files(cluster, bundle.manifest.id, files, "Uploading the model", progress)

    # The entry goes last, so that a node never reads half a model. Elasticsearch's nodes see it once it is refreshed.
    text = (bundle.path / MANIFEST).read_text(encoding="utf-8-sig")
    entry = {"format": FORMAT, "manifest": text, "sha256": hashlib.sha256(text.encode()).hexdigest()}
    cluster.request("PUT", INDEX, "_doc", bundle.manifest.id, body=entry, refresh=True)


def upload_part(cluster: Cluster, part: Part, progress: Progress = SILENT) -> None:
    """Copies a base or a delta into the cluster."""
    _upload_files(cluster, TablePart.of(part).id, {CLICKS: part.content}, "Uploading the clicks", progress)
    cluster.request("POST", INDEX, "_refresh")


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


def read_alphabet(cluster: Cluster, model: str) -> Alphabet:
    """Reads the rules by which a model splits text into words."""
    return Alphabet.model_validate_json(_read_file(cluster, read_manifest(cluster, model), ALPHABET))


def read_table(cluster: Cluster, version: TableVersion, parts: dict[str, Part] | None = None) -> ClickTable:
    """Downloads a version of a click table, but for those of its `parts` that are at hand. It adds the rest to those.

    Raises `DamagedModel`.
    """
    parts = {} if parts is None else parts
    for listed in version.parts:
        if listed.id not in parts:
            content = _read_chunks(cluster, listed.id, CLICKS, listed.size)
            if content is None or hashlib.sha256(content).hexdigest() != listed.sha256:
                raise DamagedModel(
                    f"The clicks {version.id} are missing from {INDEX}, or damaged. Run: `retrain(force=True)`"
                )
            parts[listed.id] = Part(content)
    faded = [(parts[listed.id], listed.scales) for listed in version.parts]
    return ClickTable(faded, version.keying, version.id, version.speeds)


def read_clicks(cluster: Cluster, deployment: Deployment, model: DeployedModel) -> Clicks:
    """Downloads the clicks that a model ranks by: the deployment's table, or its own."""
    version = deployment.table_of(model)
    if version:
        return read_table(cluster, version)
    manifest = read_manifest(cluster, model.id)
    content = _read_file(cluster, manifest, CLICKS) if manifest.has_clicks else b""
    return OwnClicks(content, manifest.clicks_format, manifest.id_field).open()


def sweep(cluster: Cluster) -> None:
    """Deletes all that no deployment refers to, such as retired models and what an interrupted upload left.

    A command says what it will upload before it starts. So whatever is listed first, and not named after, is unused.
    """
    if not cluster.find(INDEX, "_refresh"):
        return

    hits = list(_listing(cluster))
    used = {id for deployment in store.read_every_copy(cluster) for id in deployment.stored}
    for hit in hits:
        if hit["_id"].partition(":")[0] not in used:
            try:
                cluster.delete(INDEX, "_doc", hit["_id"], **store.version_of(hit))
            except EngineError as error:
                if error.status != 409:  # Another command has just uploaded it again.
                    raise


def _listing(cluster: Cluster) -> Iterator[Json]:
    body: Json = {"size": _LISTED, "_source": False, "sort": "_seq_no", "seq_no_primary_term": True}
    while hits := cluster.request("POST", INDEX, "_search", body=body)["hits"]["hits"]:
        yield from hits
        if len(hits) < _LISTED:
            return
        body["search_after"] = hits[-1]["sort"]


def _upload_files(cluster: Cluster, owner: str, files: Mapping[str, bytes], step: str, progress: Progress) -> None:
    ensure_hidden_index(cluster, INDEX)
    chunks = [(name, offset) for name, content in files.items() for offset in range(0, len(content), _CHUNK_BYTES)]
    for done, (name, offset) in enumerate(chunks, 1):
        data = base64.b64encode(files[name][offset : offset + _CHUNK_BYTES]).decode()
        cluster.request("PUT", INDEX, "_doc", f"{owner}:{name}:{offset}", body={"data": data})
        progress.advance(step, done, len(chunks))


def _read_entry(cluster: Cluster, model: str) -> _Entry:
    entry = cluster.find(INDEX, "_doc", model).get("_source", {})
    if entry.get("format", 0) > FORMAT:
        raise Unsupported(f"Model {model} was deployed by a later release. Upgrade dssm-rerank.")
    try:
        return _Entry(Manifest.model_validate_json(entry["manifest"]), entry["manifest"])
    except (KeyError, ValueError) as error:
        raise _damaged(model) from error


def _read_file(cluster: Cluster, manifest: Manifest, name: str) -> bytes:
    [size] = [file.size for listed, file in manifest.files.items() if listed == name]
    content = _read_chunks(cluster, manifest.id, name, size)
    if content is None:
        raise _damaged(manifest.id)
    return content


def _read_chunks(cluster: Cluster, owner: str, name: str, size: int) -> bytes | None:
    documents = (cluster.find(INDEX, "_doc", f"{owner}:{name}:{offset}") for offset in range(0, size, _CHUNK_BYTES))
    try:
        return b"".join(base64.b64decode(document["_source"]["data"]) for document in documents)
    except (KeyError, TypeError, ValueError):
        return None


def _damaged(model: str) -> DamagedModel:
    return DamagedModel(f"Model {model} is missing from {INDEX}, or damaged. Run `deploy(model)` for it again.")
