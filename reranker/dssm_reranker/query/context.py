"""Finds a search's context: the value that its filters require. Context.java is its twin."""

from collections.abc import Iterable, Iterator

from dssm_reranker.query.clause import Clause

_WRAPPERS = ("function_score", "script_score", "boosting")


def context_of(filters: Iterable[Clause], field: str) -> str | None:
    """Gives the one value of `field` that the filters require. It is None if they require none, or several.

    >>> context_of([Clause({"bool": {"filter": {"term": {"store.keyword": "north"}}}})], "store")
    'north'
    """
    values = set(_required(filters, field.removesuffix(".keyword")))
    return values.pop() if len(values) == 1 else None


def _required(clauses: Iterable[Clause], field: str) -> Iterator[str]:
    for clause in clauses:
        sought = clause.value
        if sought and sought.fields[0].removesuffix(".keyword") == field:
            yield str(sought.value).lower() if isinstance(sought.value, bool) else str(sought.value)

        required = [*clause.must, *clause.filters]
        others = clause.other_scoring
        is_only_choice = clause.kind == "bool" and len(others) == 1 and not required
        if clause.kind in _WRAPPERS or is_only_choice:
            required += others
        elif clause.kind == "hybrid":
            required += [*others, Clause(clause.options.get("filter"))]
        elif clause.kind == "constant_score":
            required.append(Clause(clause.options["filter"]))
        yield from _required(required, field)
