"""Keeps an operation from writing over what it reads."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dssm_reranker.data.places import File
from dssm_reranker.errors import InvalidInput


def check_not_inputs(outputs: Iterable[Path | None], inputs: Sequence[str | File | None]) -> None:
    """Checks that no output is also an input, under any name or link. Raises `InvalidInput` if one is."""
    existing_inputs = [Path(path) for path in inputs if isinstance(path, str | Path) and Path(path).exists()]
    existing_outputs = [path for path in outputs if path and path.exists()]
    for output in existing_outputs:
        if any(output.samefile(path) for path in existing_inputs):
            raise InvalidInput(f"{output} is one of this command's inputs, and would be overwritten. Write elsewhere.")
