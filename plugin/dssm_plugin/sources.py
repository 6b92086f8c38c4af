"""The plugin's Java source sets, in a wheel or in a checkout."""

from pathlib import Path

CORE = "core/src"
"""Decides how a request is reranked, and imports only the JDK."""
LUCENE = "lucene/src"
"""Reads vectors and scores hits, and imports only the core and Lucene."""
LUCENE_9 = "lucene/src-9"
LUCENE_10 = "lucene/src-10"
OPENSEARCH = "opensearch/src"
OPENSEARCH_2 = "opensearch/src-2"
OPENSEARCH_3 = "opensearch/src-3"

ALL_SOURCE_SETS = (CORE, LUCENE, LUCENE_9, LUCENE_10, OPENSEARCH, OPENSEARCH_2, OPENSEARCH_3)


def source_sets_for(opensearch_version: str) -> tuple[str, ...]:
    """Name the source sets that make up the plugin for one version of OpenSearch."""
    if opensearch_version.startswith("2."):
        return CORE, LUCENE, LUCENE_9, OPENSEARCH, OPENSEARCH_2
    return CORE, LUCENE, LUCENE_10, OPENSEARCH, OPENSEARCH_3


def java_sources(*source_sets: str) -> list[Path]:
    """List the Java files of these source sets, in a fixed order."""
    package = Path(__file__).parent
    in_wheel = package / "java"
    root = in_wheel if in_wheel.is_dir() else package.parent
    sources: list[Path] = []
    for source_set in source_sets:
        sources += sorted((root / source_set).rglob("*.java"))
    return sources
