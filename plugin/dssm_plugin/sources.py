"""The plugin's Java source sets, in a wheel or in a checkout."""

from pathlib import Path

from dssm_plugin.distribution import ELASTICSEARCH, Distribution

CORE = "core/src"
"""Decides how a request is reranked, and imports only the JDK."""
LUCENE = "lucene/src"
"""Reads vectors and scores hits, and imports only the core and Lucene."""
ADAPTER = "adapter/src"
"""Serves both engines, and is written with OpenSearch's names."""

_WITH_LUCENE_9 = (("opensearch", 2), ("elasticsearch", 8))
_ELASTICSEARCH_NAMES = {
    "QueryShardContext": "SearchExecutionContext",
    "OpenSearchException": "ElasticsearchException",
    "org.opensearch.common.unit.TimeValue": "org.elasticsearch.core.TimeValue",
    "org.opensearch.common.xcontent.json.": "org.elasticsearch.xcontent.json.",
    "org.opensearch.core.": "org.elasticsearch.",
    "org.opensearch.": "org.elasticsearch.",
}
"""What Elasticsearch calls the same classes. They are replaced in this order."""


def source_sets_for(distribution: Distribution) -> tuple[str, ...]:
    """Name the source sets that make up the plugin for one version of one engine."""
    engine, major = distribution.product.name, distribution.major
    lucene = 9 if (engine, major) in _WITH_LUCENE_9 else 10
    return CORE, LUCENE, f"{LUCENE}-{lucene}", ADAPTER, f"{engine}/src", f"{engine}/src-{major}"


def java_sources(*source_sets: str) -> list[Path]:
    """List the Java files of these source sets, in a fixed order."""
    package = Path(__file__).parent
    in_wheel = package / "java"
    root = in_wheel if in_wheel.is_dir() else package.parent
    sources: list[Path] = []
    for source_set in source_sets:
        sources += sorted((root / source_set).rglob("*.java"))
    return sources


def sources_for(distribution: Distribution, scratch: Path) -> list[Path]:
    """List the files to compile for an engine. Any that need its own names are copies, in `scratch`."""
    sources = java_sources(*source_sets_for(distribution))
    shared = java_sources(ADAPTER) if distribution.product == ELASTICSEARCH else []
    return [_renamed(source, scratch) if source in shared else source for source in sources]


def _renamed(source: Path, scratch: Path) -> Path:
    text = source.read_text(encoding="utf-8")
    for name, its_own in _ELASTICSEARCH_NAMES.items():
        text = text.replace(name, its_own)
    copy = scratch / source.name
    copy.write_text(text, encoding="utf-8")
    return copy
