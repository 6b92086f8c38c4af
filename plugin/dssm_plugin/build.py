"""Compiles the plugin against one OpenSearch installation, whose exact version it must match."""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

from dssm_plugin.errors import NodeError

PLUGIN_NAME = "dssm-rerank"

# The sources are written for 3.x. These are the names that differ in 2.19.
_NAMES_IN_2 = {
    "org.opensearch.transport.client.": "org.opensearch.client.",
    "org.opensearch.transport.TransportRequest": "org.opensearch.action.support.nodes.BaseNodeRequest",
}


def java_sources() -> list[Path]:
    package = Path(__file__).parent
    in_wheel, in_checkout = package / "java", package.parent
    return sorted((in_wheel if in_wheel.is_dir() else in_checkout).rglob("*.java"))


def build_plugin(opensearch_home: Path, out: Path, *, jdk: Path | None = None, strict: bool = False) -> str:
    """Write a zip for `opensearch-plugin install`, and return the OpenSearch version that it fits.

    `jdk` is the one that the node would run on, unless given. With `strict`, any compiler warning is an error.
    """
    engine = _engine_version(opensearch_home)
    with tempfile.TemporaryDirectory() as scratch:
        classes = _compile(_javac(opensearch_home, jdk), opensearch_home, engine, Path(scratch), strict)
        jar = shutil.make_archive(str(Path(scratch, PLUGIN_NAME)), "zip", classes)
        out.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(out, "w") as archive:
            archive.write(jar, f"{PLUGIN_NAME}.jar")
            archive.writestr("plugin-descriptor.properties", _descriptor(engine))
    return engine


def _engine_version(home: Path) -> str:
    for jar in home.glob("lib/opensearch-*.jar"):
        if found := re.fullmatch(r"opensearch-((\d+)\.(\d+)\.\d+)(-SNAPSHOT)?\.jar", jar.name):
            if (int(found[2]), int(found[3])) < (2, 19):
                raise NodeError(f"{home} holds OpenSearch {found[1]}. The plugin needs 2.19 or later.")
            return found[1]
    raise NodeError(f"{home} has no lib/opensearch-<version>.jar. Give the folder that holds OpenSearch's bin and lib.")


def _javac(home: Path, chosen: Path | None) -> str:
    """The compiler of the JDK that the node runs on: a chosen one, a bundled one, conda's, or else the system's."""
    first = chosen or os.environ.get("OPENSEARCH_JAVA_HOME")
    jdks = [first, home / "jdk", home / "../../lib/jvm", os.environ.get("JAVA_HOME")]
    path = [str(Path(jdk, "bin")) for jdk in jdks if jdk] + os.get_exec_path()
    if javac := shutil.which("javac", path=os.pathsep.join(path)):
        return javac
    raise NodeError(f"No javac in {home / 'jdk'} or on PATH. Set OPENSEARCH_JAVA_HOME to the node's JDK (17 or later).")


def _compile(javac: str, home: Path, engine: str, scratch: Path, strict: bool) -> Path:
    for source in java_sources():
        text = source.read_text(encoding="utf-8")
        if engine.startswith("2."):
            for name, name_in_2 in _NAMES_IN_2.items():
                text = text.replace(name, name_in_2)
        (scratch / source.name).write_text(text, encoding="utf-8")
    classes = scratch / "classes"
    # `path` and `classfile` warn about the engine's own jars, not about our sources.
    lint = ["-Xlint:all,-path,-classfile", "-Werror"] if strict else []
    command = [javac, "-proc:none", "-encoding", "UTF-8", *lint, "-cp", str(home / "lib/*"), "-d", str(classes)]
    result = subprocess.run([*command, *scratch.glob("*.java")], capture_output=True, text=True, check=False)
    if result.returncode:
        raise NodeError(f"The plugin does not compile for OpenSearch {engine} with {javac}:\n{result.stderr}")
    return classes


def _descriptor(engine: str) -> str:
    return (
        f"name={PLUGIN_NAME}\n"
        "description=Reranks BM25 results with a DSSM two-tower model\n"
        f"version={version('dssm-rerank')}\n"
        f"opensearch.version={engine}\n"
        "java.version=17\n"
        "classname=org.dssm.plugin.DssmPlugin\n"
    )
