"""What an interrupted training needs in order to go on."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dssm_encoder.formats.manifest import content_id


@dataclass(frozen=True)
class Checkpoint:
    """Files in a folder. With no folder, it keeps nothing."""

    folder: Path | None = None

    def within(self, kind: str, *inputs: object) -> Self:
        """A folder of its own for the work that has exactly these `inputs`. A path among them stands for its bytes."""
        if self.folder is None:
            return self
        identity = [_digest(part) if isinstance(part, Path) else repr(part) for part in inputs]
        return type(self)(self.folder / f"{kind}-{content_id(identity)}")

    def read(self, name: str) -> bytes | None:
        return (self.folder / name).read_bytes() if self.folder and (self.folder / name).is_file() else None

    def write(self, name: str, content: Callable[[], bytes]) -> None:
        """An interruption leaves the old file or the new one, never half of one."""
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            (partial := self.folder / f"{name}.partial").write_bytes(content())
            partial.replace(self.folder / name)

    def clear(self) -> None:
        if self.folder and self.folder.exists():
            shutil.rmtree(self.folder)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
