"""Installs programs from conda-forge into a cache."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import site_cache_path, user_cache_path

from dssm_plugin.errors import NodeError


def cache_dir() -> Path:
    """Return the folder for downloads and builds: DSSM_CACHE, or else the platform's usual one."""
    chosen = os.environ.get("DSSM_CACHE")
    if chosen:
        return Path(chosen).absolute()
    # Root's node runs as another user, who can't read under root's home.
    return site_cache_path("dssm-rerank") if os.geteuid() == 0 else user_cache_path("dssm-rerank")


def install(name: str, specs: Sequence[str]) -> Path:
    """Return the prefix of the environment `name`, creating it from `specs` on first use."""
    prefix = cache_dir() / name
    complete = prefix / ".complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.parent / f"{name}.lock"):
        if not complete.exists():
            try:
                asyncio.run(_install(prefix, specs))
            except Exception as error:  # rattler's exceptions share no base class.
                raise NodeError(
                    f"Could not install {' and '.join(specs)} from conda-forge: {str(error).strip()}\n"
                    "Check the version and the network, then try again."
                ) from error
            complete.touch()
    return prefix


async def _install(prefix: Path, specs: Sequence[str]) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        list(specs),
        gateway=rattler.Gateway(cache_dir=prefix.parent / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)
