"""Reads a field's text out of a document's source. FieldText.java is its twin."""

import decimal
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# Every double keeps 15 digits, and the two languages spell them alike.
_DIGITS = decimal.Context(prec=15)


def field_texts(source: Mapping[str, Any], fields: Sequence[str]) -> list[str]:
    """Read the text of each field from a source: all values at or below its path, through lists and dotted keys.

    >>> field_texts({"parts": [{"text": "blue"}, {"text": ["tin", 0.50]}], "a.b": 7}, ["parts.text", "a.b", "none"])
    ['blue tin 0.5', '7', '']
    """
    has_dots = "." in "".join((*source, *fields))
    if has_dots:
        return [" ".join(_values(source, field)) for field in fields]
    # With no dotted name, only one key can hold a field, so the others need no search.
    return [" ".join(_values(source.get(field), "")) for field in fields]


def _values(value: object, path: str) -> Iterator[str]:
    """The text of each value at or below `path`, which is empty once the field is reached."""
    if isinstance(value, list | tuple):
        for item in value:
            if type(item) is not str:
                yield from _values(item, path)
            elif item and not path:
                yield item
    elif isinstance(value, Mapping):
        below = [key for key in value if not path or _on_path(key, path)]
        # The engine reorders keys, so they are sorted, and in Java's order.
        for key in sorted(below, key=_utf_16):
            rest_of_path = path[len(key) + 1 :]
            yield from _values(value[key], rest_of_path)
    elif not path:
        text = _spelled(value)
        if text:
            yield text


def _utf_16(key: str) -> bytes:
    return key.encode("utf-16-be", "surrogatepass")


def _on_path(key: str, path: str) -> bool:
    return key == path or path.startswith(f"{key}.") or key.startswith(f"{path}.")


def _spelled(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | decimal.Decimal):
        number = float(value) + 0.0  # The addition turns -0.0 into 0.0.
        if not math.isfinite(number):
            return ""
        rounded = _DIGITS.create_decimal(number).normalize(_DIGITS)
        return format(rounded, "f")
    return "" if value is None else str(value)
