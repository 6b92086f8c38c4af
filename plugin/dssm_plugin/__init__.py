"""Builds the OpenSearch plugin, and runs a local node with it."""

from dssm_plugin.build import build_plugin
from dssm_plugin.errors import NodeError
from dssm_plugin.node import LocalNode

__all__ = ["LocalNode", "NodeError", "build_plugin"]
