"""One installation of OpenSearch or Elasticsearch: its version, its JDK, and the names that its files go by."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dssm_plugin import conda
from dssm_plugin.errors import NodeError

DEFAULT_VERSION = "3.5.0"
_FULL_VERSIONS = {"2": "2.19.1", "2.19": "2.19.1", "3": DEFAULT_VERSION, "3.5": DEFAULT_VERSION}
_JDK = "openjdk=21"
"""OpenSearch 2.19 needs the security manager, which later JDKs disable."""


@dataclass(frozen=True)
class Product:
    """What all versions of one engine have in common."""

    title: str
    variable_prefix: str
    """Starts the names of its environment variables."""
    oldest: tuple[int, int]
    first_managers: str
    """The setting that lists the nodes which form a new cluster."""

    @property
    def name(self) -> str:
        """What its jars, scripts and files are called."""
        return self.title.lower()


OPENSEARCH = Product("OpenSearch", "OPENSEARCH", (2, 19), "cluster.initial_cluster_manager_nodes")
ELASTICSEARCH = Product("Elasticsearch", "ES", (8, 19), "cluster.initial_master_nodes")


@dataclass(frozen=True)
class Distribution:
    """An installation, which nothing here ever changes."""

    product: Product
    version: str
    home: Path

    @classmethod
    def at(cls, home: str | Path, *products: Product) -> Self:
        """Recognises an installation of one of these products, or of either. Raises `NodeError` if it is none."""
        home = Path(home).resolve()
        products = products or (OPENSEARCH, ELASTICSEARCH)
        for product in products:
            for jar in home.glob(f"lib/{product.name}-[0-9]*.jar"):
                found = re.fullmatch(r"[a-z]+-((\d+)\.(\d+)\.\d+)(-SNAPSHOT)?\.jar", jar.name)
                if found and (int(found[2]), int(found[3])) < product.oldest:
                    oldest = ".".join(map(str, product.oldest))
                    raise NodeError(f"{home} holds {product.title} {found[1]}. The plugin needs {oldest} or later.")
                if found:
                    return cls(product, found[1], home)
        wanted = products[0]
        raise NodeError(
            f"{home} has no lib/{wanted.name}-<version>.jar. Give the folder that holds {wanted.title}'s bin and lib."
        )

    @classmethod
    def of_opensearch(cls, version: str = DEFAULT_VERSION) -> Self:
        """Returns a cached OpenSearch, which is installed from conda-forge on first use."""
        version = _FULL_VERSIONS.get(version, version)
        prefix = conda.install(f"opensearch-{version}", [f"opensearch=={version}", _JDK])
        return cls(OPENSEARCH, version, prefix / "libexec/opensearch")

    def __str__(self) -> str:
        return f"{self.product.title} {self.version}"

    @property
    def major(self) -> int:
        """The first number of its version."""
        return int(self.version.partition(".")[0])

    def jdk(self) -> Path:
        """Finds the JDK to compile and run with: one that came with it, a chosen one, or else conda-forge's."""
        chosen = os.environ.get(f"{self.product.variable_prefix}_JAVA_HOME")
        beside_it = (self.home / "jdk", self.home / "../../lib/jvm")
        for candidate in (*beside_it, chosen):
            if candidate and shutil.which("javac", path=Path(candidate, "bin")):
                return Path(candidate).resolve()
        return conda.install("jdk", [_JDK]) / "lib/jvm"
