"""Builds the plugin for OpenSearch or Elasticsearch, and runs a local node with it."""

from dssm_plugin.build import build_plugin
from dssm_plugin.distribution import ELASTICSEARCH, OPENSEARCH, Distribution
from dssm_plugin.errors import NodeError
from dssm_plugin.node import LocalNode

__all__ = ["ELASTICSEARCH", "OPENSEARCH", "Distribution", "LocalNode", "NodeError", "build_plugin"]
