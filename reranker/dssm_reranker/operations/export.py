"""Writes a deployment's ranking to a folder, which `deploy` takes on any cluster."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.clicks.part import Part
from dssm_encoder.formats.manifest import FILES, MANIFEST, Period
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import Ranking
from dssm_reranker.deployment.release import Release, is_of_a_release, write_release
from dssm_reranker.errors import InvalidInput, NotReady
from dssm_reranker.operations.locating import locate


@dataclass(frozen=True)
class Exported:
    """Says what was written, and where."""

    path: str
    model: str
    name: str
    weight: float
    ranking: Ranking
    overrides: int
    """How many queries have one."""
    clicks: Period | None


def export(cluster: Cluster, index: str, out: Path) -> Exported:
    """Copies the model that was enabled last, with its clicks, overrides and settings. It may replace an export."""
    deployment = locate(cluster, index).require().deployment
    if not deployment.steps:
        raise NotReady(f"No model serves {index!r}, so there is no ranking to export. First run `enable()`.")
    _check_destination(out)
    model = deployment.named_or_serving(None)
    table = deployment.table_of(model)
    parts: dict[str, Part] = {}
    if table:
        registry.read_table(cluster, table, parts)
    release = Release(
        model=model.id,
        weight=model.weight,
        ranking=deployment.ranking,
        overrides=deployment.overrides,
        id_field=deployment.id_field,
        table=table and table.but(learner="", replaces=()),
    )

    # An earlier export stays whole until this one is ready.
    with tempfile.TemporaryDirectory(prefix="dssm-export-") as scratch:
        registry.download(cluster, model.id, Path(scratch))
        write_release(Path(scratch), release, [parts[id] for id in release.part_ids])
        out.mkdir(parents=True, exist_ok=True)
        for file in list(out.iterdir()):
            file.unlink()
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == MANIFEST):
            shutil.copy(file, out)
    return Exported(
        path=str(out),
        model=model.id,
        name=model.name,
        weight=model.weight,
        ranking=deployment.ranking,
        overrides=len(deployment.overrides),
        clicks=deployment.as_refreshed(model).log,
    )


def _check_destination(out: Path) -> None:
    """A model that was trained into `out` may have no other copy."""
    if not out.exists():
        return
    names = {file.name for file in out.iterdir()} if out.is_dir() else {out.name}
    of_release = set(filter(is_of_a_release, names))
    if not out.is_dir() or (names and not of_release) or names - of_release - {MANIFEST, *FILES}:
        raise InvalidInput(f"{out} already exists, and is not an earlier export. Give `out` a new folder.")
