"""Compiles the plugin against one installation of OpenSearch or Elasticsearch, whose exact version it must match."""

import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from dssm_plugin.distribution import Distribution
from dssm_plugin.errors import NodeError
from dssm_plugin.sources import sources_for

PLUGIN_NAME = "dssm-rerank"

# `path` and `classfile` warn about the engine's own jars, not about the plugin's sources.
_STRICT = ("-Xlint:all,-path,-classfile", "-Werror")


def build_plugin(home: str | Path | Distribution, out: Path, *, strict: bool = False) -> Distribution:
    """Write a zip for the `install` command of the engine in `home`, and return what that engine is.

    With `strict`, any compiler warning is an error.
    """
    distribution = home if isinstance(home, Distribution) else Distribution.at(home)
    jdk = distribution.jdk()
    with tempfile.TemporaryDirectory() as scratch:
        classes = Path(scratch, "classes")
        sources = sources_for(distribution, Path(scratch))
        problems = compile_java(jdk, sources, [distribution.home / "lib/*"], classes, strict=strict)
        if problems:
            raise NodeError(f"The plugin does not compile for {distribution} with {jdk}:\n{problems}")
        jar = shutil.make_archive(str(Path(scratch, PLUGIN_NAME)), "zip", classes)
        out.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(out, "w") as archive:
            archive.write(jar, f"{PLUGIN_NAME}.jar")
            archive.writestr("plugin-descriptor.properties", _descriptor(distribution))
    return distribution


def compile_java(
    jdk: Path, sources: Sequence[Path], class_path: Sequence[Path], classes: Path, *, strict: bool
) -> str | None:
    """Compile `sources` into the folder `classes`. Returns the compiler's complaints if it fails, and else None."""
    classes.mkdir(parents=True, exist_ok=True)
    # Never empty, since javac would then search CLASSPATH or the working folder.
    searched = os.pathsep.join(map(str, [classes, *class_path]))
    command = [str(jdk / "bin/javac"), "-proc:none", "-encoding", "UTF-8", "-cp", searched, "-d", str(classes)]
    if strict:
        command += _STRICT
    result = subprocess.run([*command, *sources], capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return None
    return result.stderr or f"javac ended with status {result.returncode}."


def _descriptor(distribution: Distribution) -> str:
    return (
        f"name={PLUGIN_NAME}\n"
        "description=Reranks BM25 results with a DSSM two-tower model\n"
        f"version={version('dssm-rerank')}\n"
        f"{distribution.product.name}.version={distribution.version}\n"
        "java.version=17\n"
        "classname=org.dssm.adapter.DssmPlugin\n"
    )
