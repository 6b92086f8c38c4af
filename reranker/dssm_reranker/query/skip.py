"""Why a request keeps BM25's order. tests/cases/skip_reasons.json lists the reasons, which Skip.java shares."""


class Skip(Exception):
    """Ends the planning of a search, which then passes through as it came."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def skip_if(condition: object, reason: str) -> None:
    """Raise `Skip` for this reason, if the condition holds."""
    if condition:
        raise Skip(reason)


def listed(value: object) -> list[object]:
    """Read a value as a list, since the query language takes one item wherever it takes a list."""
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value]
