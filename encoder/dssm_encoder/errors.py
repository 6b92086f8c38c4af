"""The errors of the encoder, and the base of all others."""

from pydantic import ValidationError


class DssmError(Exception):
    """A problem that the user can put right. The message names the cause and the next step.

    It names an argument as `fields` or `force=True`, and a call as `backfill()`, in backticks. The CLI turns those
    into its own flags and commands.
    """


class InvalidInput(DssmError):
    """An argument or a file is wrong. The same call will fail again."""


class DamagedModel(DssmError):
    """A bundle, or the cluster's copy of one, is missing or can't be read."""


class Unsupported(DssmError):
    """Something must be installed or upgraded first: a package, the plugin, the engine, or dssm-rerank itself."""


def first_problem(error: ValidationError) -> str:
    """One line from pydantic's report: where, and what."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
