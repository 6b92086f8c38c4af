"""Why a request would keep BM25's order. The reasons are those that Skip.java counts."""


class Skip(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def skip_if(condition: object, reason: str) -> None:
    if condition:
        raise Skip(reason)


def listed(value: object) -> list[object]:
    """The query language takes one item wherever it takes a list."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
