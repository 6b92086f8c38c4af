"""An error class for each thing that a scheduler would treat differently. All derive from `DssmError`."""

from dssm_encoder.errors import DamagedModel, DssmError, InvalidInput, Unsupported

__all__ = [
    "Busy",
    "DamagedModel",
    "DssmError",
    "EngineError",
    "InvalidInput",
    "NoSuchIndex",
    "NotDeployed",
    "NotPermitted",
    "NotReady",
    "Overtaken",
    "Unavailable",
    "Unsupported",
    "WouldHarm",
]


class Unavailable(DssmError):
    """The cluster, or some of its shards, did not answer. Try again later."""


class EngineError(DssmError):
    """The engine answered with an error."""

    def __init__(self, message: str, status: int, *, blocked: bool = False) -> None:
        """`blocked` says that an index block refused the request, which waiting won't lift."""
        super().__init__(message)
        self.status, self.blocked = status, blocked


class Busy(EngineError, Unavailable):
    """The engine kept saying that it is overloaded, or has lost a node."""


class NotPermitted(EngineError):
    """The credentials are wrong, or their roles lack a privilege."""


class NoSuchIndex(InvalidInput):
    """A name stands for no index."""


class NotReady(DssmError):
    """Another step must come first, such as a backfill, or the end of an experiment."""


class NotDeployed(NotReady):
    """The index has no deployment."""


class Overtaken(DssmError):
    """Two commands changed one deployment at once, and this one lost. Look at the status, and try again."""


class WouldHarm(DssmError):
    """A backfill can't promise to leave the team's documents as they are, so it has written nothing."""
