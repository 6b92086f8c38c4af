from pydantic import ValidationError


class DssmError(Exception):
    """A problem that the user can mend. The message names the cause and the next step."""


def first_problem(error: ValidationError) -> str:
    """One line from pydantic's report: where, and what."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
