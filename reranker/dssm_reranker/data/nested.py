"""Names the fields of JSON records as columns, however deep they are.

- A field in an object is named by its path, as `search.query` is.
- A field in a list of objects, such as `items.item_id`, holds a JSON list, with a value for each object.
- In a list of keys and values, as GA4's `event_params` is, each key is a field: `event_params.search_term`.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dssm_reranker.data.database import Database, read_column, sql_string

_MAX_SHAPES = 1000
_MAX_DEPTH = 8
_KEY_NAMES = ("key", "name")
_TYPED_VALUES = ("string_value", "int_value", "double_value", "float_value")
"""GA4 puts a value into one of these."""

_Path = tuple[str, ...]


@dataclass(frozen=True)
class Column:
    """How to get at one column of a file."""

    sql: str
    """Its value, as text."""
    is_list: bool = False
    """Whether that text may be a JSON list."""
    is_of_objects: bool = False
    """Whether that list has a value for each of some objects, and so is not itself the value of one field."""


def json_columns(db: Database, records: str, record: str = "json") -> dict[str, Column]:
    """Finds the fields of the SQL value `record` in the SQL table `records`, in their usual order."""
    shapes = f"""
        SELECT json_structure({record}) AS shape FROM {records} WHERE {record} IS NOT NULL
        GROUP BY shape ORDER BY count(*) DESC, shape LIMIT {_MAX_SHAPES}
    """
    # A field's shape may differ between records, so each of its shapes is kept.
    fields: dict[_Path, list[Any]] = {}
    for shape in read_column(db, shapes):
        for path, field_shape in _fields(json.loads(shape)):
            fields.setdefault(path, []).append(field_shape)

    parents = {path[:-1] for path in fields}
    columns: dict[str, Column] = {}
    for path, field_shapes in fields.items():
        elements = [shape[0] for shape in field_shapes if isinstance(shape, list)]
        objects = [element for element in elements if isinstance(element, dict)]
        is_null_object = path in parents and all(shape == "NULL" for shape in field_shapes)
        if objects:
            columns |= _columns_of_list(db, records, record, path, objects)
        elif not is_null_object:
            columns[".".join(path)] = Column(field_sql(record, path), is_list=bool(elements))
    return columns


def field_sql(record: str, path: _Path) -> str:
    """Returns the SQL for the text of the field at `path`, given the SQL for a JSON record."""
    return f"json_extract_string({record}, {_pointer_sql(path)})"


def _pointer_sql(path: _Path) -> str:
    return sql_string("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))


def _fields(shape: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """Yields the path and the shape of each field that is not itself an object."""
    if isinstance(shape, dict) and len(path) < _MAX_DEPTH:
        for key, child in shape.items():
            yield from _fields(child, (*path, key))
    elif path:
        yield path, shape


def _columns_of_list(
    db: Database, records: str, record: str, path: _Path, objects: list[dict[str, Any]]
) -> dict[str, Column]:
    elements = f"json_extract(json_extract({record}, {_pointer_sql(path)}), '$[*]')"
    keys = {key for shape in objects for key in shape}
    key_name = next((name for name in _KEY_NAMES if {name, "value"} <= keys), None)
    columns = _columns_of_keys(db, records, path, elements, key_name) if key_name else {}
    if key_name and len(keys) == 2:
        return columns

    for shape in objects:
        for inner_path, _ in _fields(shape):
            values = f"list_transform({elements}, lambda element: {field_sql('element', inner_path)})"
            columns[".".join((*path, *inner_path))] = Column(
                f"to_json({values})::VARCHAR", is_list=True, is_of_objects=True
            )
    return columns


def _columns_of_keys(db: Database, records: str, path: _Path, elements: str, key_name: str) -> dict[str, Column]:
    key = field_sql("element", (key_name,))
    all_keys = f"""
        SELECT {key} AS key FROM (SELECT unnest({elements}) AS element FROM {records}) WHERE key IS NOT NULL
        GROUP BY key ORDER BY count(*) DESC, key LIMIT {_MAX_SHAPES}
    """
    columns = {}
    for name in read_column(db, all_keys):
        pair = f"list_filter({elements}, lambda element: {key} = {sql_string(name)})[1]"
        typed_values = ", ".join(field_sql(pair, ("value", typed)) for typed in _TYPED_VALUES)
        is_typed = f"json_type({pair}, '/value') = 'OBJECT'"
        value = f"CASE WHEN {is_typed} THEN coalesce({typed_values}) ELSE {field_sql(pair, ('value',))} END"
        columns[".".join((*path, name))] = Column(value)
    return columns
