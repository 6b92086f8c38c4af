"""Reads a field's text out of a document's source. FieldText.java is its twin."""

import decimal
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# Every double keeps 15 digits, and the two languages spell them alike.
_DIGITS = decimal.Context(prec=15)


def field_texts(source: Mapping[str, Any], fields: Sequence[str]) -> list[str]:
    """The text of each field: all values at or below its path, through lists and dotted keys.

    >>> field_texts({"parts": [{"text": "blue"}, {"text": ["tin", 0.50]}], "a.b": 7}, ["parts.text", "a.b", "none"])
    ['blue tin 0.5', '7', '']
    """
    flat = "." not in "".join((*source, *fields))
    return [" ".join(_values(source.get(field), "") if flat else _values(source, field)) for field in fields]


def reaches(changes: Mapping[str, Any], field: str) -> bool:
    """Whether merging `changes` into a document could change the text of `field`.

    >>> reaches({"parts": None}, "parts.text"), reaches({"price": 7}, "parts.text")
    (True, False)
    """
    return any(_on_path(key, field) for key in changes)


def _values(value: object, path: str) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for item in value:
            if type(item) is not str:
                yield from _values(item, path)
            elif item and not path:
                yield item
    elif isinstance(value, Mapping):
        below = [key for key in value if not path or _on_path(key, path)]
        # The engine reorders keys, so they are sorted, and in Java's order.
        for key in sorted(below, key=lambda key: key.encode("utf-16-be", "surrogatepass")):
            yield from _values(value[key], path[len(key) + 1 :])
    elif not path and (text := _spelled(value)):
        yield text


def _on_path(key: str, path: str) -> bool:
    return key == path or path.startswith(f"{key}.") or key.startswith(f"{path}.")


def _spelled(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | decimal.Decimal):
        number = float(value) + 0.0
        return format(_DIGITS.create_decimal(number).normalize(_DIGITS), "f") if math.isfinite(number) else ""
    return "" if value is None else str(value)
