"""The files of a local node: a home of its own, beside the installation that all nodes of its version share."""

import hashlib
import shutil
from pathlib import Path

from filelock import FileLock

from dssm_plugin import conda
from dssm_plugin.build import build_plugin
from dssm_plugin.distribution import Distribution
from dssm_plugin.sources import java_sources, source_sets_for


def lay_out_home(home: Path, installation: Path) -> None:
    """Fill an empty folder with copies of what a node may change, and links to the rest."""
    # An installation that has run has keys and certificates of its own.
    secrets = shutil.ignore_patterns("*.keystore", "certs")
    for entry in installation.iterdir():
        if entry.name in ("bin", "config"):
            shutil.copytree(entry, home / entry.name, ignore=secrets)
        elif entry.name in ("lib", "modules", "agent"):
            (home / entry.name).symlink_to(entry)
    for script in (home / "bin").iterdir():  # Not every way of unpacking a zip keeps this.
        script.chmod(0o755)
    for name in ("logs", "plugins", "tmp"):
        (home / name).mkdir()


def cached_plugin(distribution: Distribution) -> Path:
    """Return the plugin's zip for an installation. It is built again only when a source has changed."""
    digest = hashlib.sha256()
    for source in java_sources(*source_sets_for(distribution)):
        digest.update(source.read_bytes())
    name = f"{distribution.product.name}-{distribution.version}-{digest.hexdigest()[:16]}.zip"
    built = conda.cache_dir() / "plugins" / name
    built.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(built.parent / "build.lock"):
        if not built.exists():
            unfinished = built.with_suffix(".part")
            build_plugin(distribution, unfinished)
            unfinished.rename(built)
    return built
