"""Checks the Java: its format, and that it compiles with no warning for each supported OpenSearch."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from dssm_plugin import NodeError, build_plugin, conda
from dssm_plugin.build import java_sources
from dssm_plugin.node import install_opensearch

VERSIONS = ("3.5.0", "2.19.1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="store_true", help="reformat the sources first")
    mode = ["--replace"] if parser.parse_args().format else ["--dry-run", "--set-exit-if-changed"]
    prefix = conda.install("google-java-format", ["google-java-format"])
    java, jar = prefix / "lib/jvm/bin/java", prefix / "libexec/google-java-format/google-java-format.jar"
    root = Path(__file__).parents[1]
    sources = [*java_sources(), *root.glob("tests/*/*.java"), *root.glob("benchmarks/*/*.java")]
    if subprocess.call([java, "-jar", jar, *mode, *sources]):
        raise SystemExit("The files above are not formatted. Run: make format")
    with tempfile.TemporaryDirectory() as scratch:
        for version in VERSIONS:
            try:
                build_plugin(install_opensearch(version), Path(scratch, "plugin.zip"), strict=True)
            except NodeError as error:
                raise SystemExit(str(error)) from error


if __name__ == "__main__":
    main()
