"""Keeps a command from writing over what it reads."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dssm_reranker.errors import DssmError


def check_not_inputs(outputs: Iterable[Path | None], inputs: Sequence[str | Path | None]) -> None:
    """Raises if one of `outputs` is one of `inputs`, under any name or link."""
    existing = [Path(path) for path in inputs if path and Path(path).exists()]
    for output in outputs:
        if output and output.exists() and any(output.samefile(path) for path in existing):
            raise DssmError(f"{output} is one of this command's inputs, and would be overwritten. Write elsewhere.")
