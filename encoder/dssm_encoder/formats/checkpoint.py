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
    """Keeps the files from which an interrupted training resumes. With no folder, it keeps nothing."""

    folder: Path | None = None

    def within(self, kind: str, *inputs: object) -> Self:
        """Give the work that has exactly these `inputs` a folder of its own. A path among them stands for its bytes."""
        if self.folder is None:
            return self
        identity = [_digest(part) if isinstance(part, Path) else repr(part) for part in inputs]
        return type(self)(self.folder / f"{kind}-{content_id(identity)}")

    def read(self, name: str) -> bytes | None:
        """Read a file that was saved earlier. Returns None if there is none."""
        if self.folder is None:
            return None
        file = self.folder / name
        return file.read_bytes() if file.is_file() else None

    def write(self, name: str, content: Callable[[], bytes]) -> None:
        """Save a file. An interruption leaves the old file or the new one, never half of one.

        `content` is called only if there is a folder to save it in.
        """
        if self.folder is None:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{name}.partial"
        partial.write_bytes(content())
        partial.replace(self.folder / name)

    def clear(self) -> None:
        """Delete the folder, with all that was saved in it."""
        if self.folder and self.folder.exists():
            shutil.rmtree(self.folder)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
