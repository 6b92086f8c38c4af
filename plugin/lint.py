"""Checks the Java: its format, what each part may import, and that it compiles with no warning for each engine.

Elasticsearch is checked if DSSM_TEST_ELASTICSEARCH_HOMES lists installations of it, as PATH lists folders.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dssm_plugin import NodeError, build_plugin, conda
from dssm_plugin.build import compile_java
from dssm_plugin.distribution import Distribution
from dssm_plugin.sources import CORE, LUCENE, java_sources, source_sets_for

VERSIONS = ("3.5.0", "2.19.1")
ROOT = Path(__file__).parents[1]


def main() -> None:
    """Run every check, and exit with the first problem."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="store_true", help="reformat the sources first")
    arguments = parser.parse_args()
    try:
        _check_format(rewrite=arguments.format)
        for version in VERSIONS:
            _check_compiles(Distribution.of_opensearch(version))
        for home in filter(None, os.environ.get("DSSM_TEST_ELASTICSEARCH_HOMES", "").split(os.pathsep)):
            _check_compiles(Distribution.at(home))
    except NodeError as error:
        raise SystemExit(str(error)) from error


def _check_format(*, rewrite: bool) -> None:
    prefix = conda.install("google-java-format", ["google-java-format"])
    java = prefix / "lib/jvm/bin/java"
    formatter = prefix / "libexec/google-java-format/google-java-format.jar"
    mode = ["--replace"] if rewrite else ["--dry-run", "--set-exit-if-changed"]
    sources = [*ROOT.glob("plugin/**/*.java"), *ROOT.glob("tests/*/*.java"), *ROOT.glob("benchmarks/*/*.java")]
    if subprocess.call([java, "-jar", formatter, *mode, *sources]):
        raise SystemExit("The files above are not formatted. Run: make format")


def _check_compiles(distribution: Distribution) -> None:
    """Each part is compiled with only what it may import, so that another engine's adapter can reuse it."""
    jdk = distribution.jdk()
    lucene_sets = [source_set for source_set in source_sets_for(distribution) if source_set.startswith(LUCENE)]
    lucene_jars = sorted(distribution.home.glob("lib/lucene-*.jar"))
    with tempfile.TemporaryDirectory() as scratch:
        core_classes = Path(scratch, "core")
        _compile_alone(jdk, [CORE], [], core_classes)
        _compile_alone(jdk, lucene_sets, [core_classes, *lucene_jars], Path(scratch, "lucene"))
        build_plugin(distribution, Path(scratch, "plugin.zip"), strict=True)


def _compile_alone(jdk: Path, source_sets: Sequence[str], class_path: Sequence[Path], classes: Path) -> None:
    problems = compile_java(jdk, java_sources(*source_sets), class_path, classes, strict=True)
    if problems:
        raise SystemExit(f"plugin/{source_sets[0]} does not compile without the engine:\n{problems}")


if __name__ == "__main__":
    main()
