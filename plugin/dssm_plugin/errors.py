"""The error of this package."""


class NodeError(Exception):
    """The plugin could not be built, or a local node could not be installed or started."""
