"""A ranking on its way from one cluster to another: a bundle's folder, with all else that decides its order."""

import json
import struct
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from dssm_encoder.clicks.part import Part
from dssm_encoder.errors import first_problem
from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.scoring.rule import MAX_WEIGHT
from dssm_reranker.deployment.parts import Override, Ranking, Record
from dssm_reranker.deployment.table_version import TablePart, TableVersion
from dssm_reranker.errors import DamagedModel, DssmError, Unsupported

FORMAT = 1
RANKING = "ranking.json"
_PARTS = "table-{}.bin"


class Release(Record):
    """What `export` writes beside a model."""

    format: int = FORMAT
    model: str
    weight: Annotated[float, Field(ge=0, le=MAX_WEIGHT)]
    ranking: Ranking
    overrides: dict[str, Override]
    id_field: str | None
    table: TableVersion | None
    """None if the model reads its own clicks."""

    @property
    def part_ids(self) -> list[str]:
        """What its table is known by in the registry."""
        return [part.id for part in self.table.parts] if self.table else []


def is_of_a_release(name: str) -> bool:
    """Tells whether a file's name is one that `write_release` gives."""
    return name == RANKING or fnmatch(name, _PARTS.format("[0-9]"))


def write_release(folder: Path, release: Release, parts: Sequence[Part]) -> None:
    """Adds a release to its model's folder."""
    for number, part in enumerate(parts):
        (folder / _PARTS.format(number)).write_bytes(part.content)
    (folder / RANKING).write_text(release.model_dump_json(indent=2), encoding="utf-8")


def read_release(bundle: Bundle) -> tuple[Release | None, list[Part]]:
    """Reads what was exported with a model, if anything was. Raises `DamagedModel`."""
    folder = bundle.path
    if not any(is_of_a_release(file.name) for file in folder.iterdir()):
        return None, []
    try:
        content = dict(json.loads((folder / RANKING).read_bytes()))
        if content.get("format", 0) > FORMAT:
            raise Unsupported(f"{folder} was exported by a later release. Upgrade dssm-rerank.")
        release = Release.model_validate(content)
        parts = [Part((folder / _PARTS.format(number)).read_bytes()) for number in range(len(release.part_ids))]
    except ValidationError as error:
        raise _damaged(folder, f"{RANKING}, {first_problem(error)}") from error
    except (DamagedModel, FileNotFoundError, TypeError, ValueError, struct.error) as error:
        raise _damaged(folder, str(error)) from error

    if release.model != bundle.manifest.id:
        raise _damaged(folder, f"{RANKING} is of another model")
    if release.part_ids != [TablePart.of(part).id for part in parts]:
        raise _damaged(folder, f"its clicks differ from their hashes in {RANKING}")
    return release, parts


def _damaged(folder: Path, cause: str) -> DssmError:
    return DamagedModel(f"The export in {folder} is damaged ({cause}). Copy it again, whole.")
