"""Compiles the plugin against one OpenSearch installation, whose exact version it must match."""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from dssm_plugin.errors import NodeError
from dssm_plugin.sources import java_sources, source_sets_for

PLUGIN_NAME = "dssm-rerank"

_OLDEST_VERSION = (2, 19)
_SERVER_JAR = re.compile(r"opensearch-(?P<version>(?P<major>\d+)\.(?P<minor>\d+)\.\d+)(-SNAPSHOT)?\.jar")
# `path` and `classfile` warn about the engine's own jars, not about the plugin's sources.
_STRICT = ("-Xlint:all,-path,-classfile", "-Werror")


def build_plugin(opensearch_home: Path, out: Path, *, jdk: Path | None = None, strict: bool = False) -> str:
    """Write a zip for `opensearch-plugin install`, and return the OpenSearch version that it fits.

    `jdk` is the one that the node would run on, unless given. With `strict`, any compiler warning is an error.
    """
    engine_version = _engine_version(opensearch_home)
    javac = find_javac(opensearch_home, jdk)
    sources = java_sources(*source_sets_for(engine_version))
    jars = [opensearch_home / "lib/*"]
    with tempfile.TemporaryDirectory() as scratch:
        classes = Path(scratch, "classes")
        problems = compile_java(javac, sources, jars, classes, strict=strict)
        if problems:
            raise NodeError(f"The plugin does not compile for OpenSearch {engine_version} with {javac}:\n{problems}")
        jar = shutil.make_archive(str(Path(scratch, PLUGIN_NAME)), "zip", classes)
        out.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(out, "w") as archive:
            archive.write(jar, f"{PLUGIN_NAME}.jar")
            archive.writestr("plugin-descriptor.properties", _descriptor(engine_version))
    return engine_version


def find_javac(opensearch_home: Path, jdk: Path | None = None) -> str:
    """Find the compiler of the JDK that the node runs on: a chosen one, a bundled one, conda's, or the system's."""
    chosen = jdk or os.environ.get("OPENSEARCH_JAVA_HOME")
    bundled = opensearch_home / "jdk"
    from_conda = opensearch_home / "../../lib/jvm"
    candidates = [chosen, bundled, from_conda, os.environ.get("JAVA_HOME")]
    folders = [str(Path(candidate, "bin")) for candidate in candidates if candidate]
    javac = shutil.which("javac", path=os.pathsep.join(folders + os.get_exec_path()))
    if javac is None:
        raise NodeError(f"No javac in {bundled} or on PATH. Set OPENSEARCH_JAVA_HOME to the node's JDK (17 or later).")
    return javac


def compile_java(
    javac: str, sources: Sequence[Path], class_path: Sequence[Path], classes: Path, *, strict: bool
) -> str | None:
    """Compile `sources` into the folder `classes`. Returns the compiler's complaints if it fails, and else None."""
    classes.mkdir(parents=True, exist_ok=True)
    # Never empty, since javac would then search CLASSPATH or the working folder.
    searched = os.pathsep.join(map(str, [classes, *class_path]))
    command = [javac, "-proc:none", "-encoding", "UTF-8", "-cp", searched, "-d", str(classes)]
    if strict:
        command += _STRICT
    result = subprocess.run([*command, *sources], capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return None
    return result.stderr or f"javac ended with status {result.returncode}."


def _engine_version(home: Path) -> str:
    for jar in home.glob("lib/opensearch-*.jar"):
        found = _SERVER_JAR.fullmatch(jar.name)
        if found is None:
            continue
        if (int(found["major"]), int(found["minor"])) < _OLDEST_VERSION:
            raise NodeError(f"{home} holds OpenSearch {found['version']}. The plugin needs 2.19 or later.")
        return found["version"]
    raise NodeError(f"{home} has no lib/opensearch-<version>.jar. Give the folder that holds OpenSearch's bin and lib.")


def _descriptor(engine_version: str) -> str:
    return (
        f"name={PLUGIN_NAME}\n"
        "description=Reranks BM25 results with a DSSM two-tower model\n"
        f"version={version('dssm-rerank')}\n"
        f"opensearch.version={engine_version}\n"
        "java.version=17\n"
        "classname=org.dssm.opensearch.DssmPlugin\n"
    )
