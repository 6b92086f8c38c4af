"""Resolves a name that a search uses to the fields that hold its text, and says how a hit shows those.

A name may be a field, a multi-field, an alias, the target of a `copy_to`, or a pattern of any of those.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from dssm_encoder.text.field_text import field_texts
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.mappings import nested_prefixes, read_mappings, walk_mapping

TEXT_TYPES = ("text", "match_only_text", "search_as_you_type")
_STRING_TYPES = (*TEXT_TYPES, "keyword")
_FLAT_TYPES = ("flat_object", "flattened")


class Layout(BaseModel):
    """How some indexes hold a model's fields. By default each is in `_source`, and is searched by its own name."""

    model_config = ConfigDict(frozen=True)

    searched_as: dict[str, tuple[str, ...]] = {}
    """The names by which a search finds a field's words."""
    stored: tuple[str, ...] = ()
    """The fields that are stored on their own, and not in `_source`."""
    has_source: bool = True

    @classmethod
    def of_all(cls, layouts: Sequence[Self]) -> Self:
        """Gives a layout by which one search can read the indexes of several."""
        stored = sorted({field for layout in layouts for field in layout.stored})
        return cls(stored=tuple(stored), has_source=all(layout.has_source for layout in layouts))

    def names_of(self, field: str) -> tuple[str, ...]:
        """Lists the names by which a search finds a field's words."""
        return self.searched_as.get(field, (field,))

    def showing(self, fields: Iterable[str]) -> Json:
        """Gives what a search must ask for, so that `texts_in` can read its hits."""
        in_source = sorted(fields) if self.has_source else []
        return {"_source": in_source or False} | ({"stored_fields": list(self.stored)} if self.stored else {})

    def texts_in(self, hit: Json, fields: Sequence[str]) -> list[str]:
        """Reads the text of each field from a hit. StoredText.java reads the same on a shard."""
        texts = field_texts(hit.get("_source", {}), fields)
        for field in self.stored:
            position = fields.index(field)
            values = dict.fromkeys(hit.get("fields", {}).get(field, ()))  # Doc values that are asked for repeat them.
            texts[position] = texts[position] or " ".join(filter(None, values))
        return texts


IN_SOURCE = Layout()


class Behind(NamedTuple):
    """The fields whose values are searched under some names."""

    readable: list[str]
    lost: list[str]
    """Those that an index keeps neither in `_source` nor as a stored field."""


class _Name(NamedTuple):
    """One name that a search can use in one index."""

    definition: Json
    fields: list[str]
    """The field that it is a form of, and then those that are copied there."""


class Schema:
    """The fields of some indexes.

    >>> properties = {"name": {"type": "text", "copy_to": ["all"]}, "all": {"type": "text"}}
    >>> schema = Schema([{"properties": properties | {"any": {"type": "alias", "path": "all"}}}])
    >>> schema.behind(["any"]).readable, schema.layout(["name"]).names_of("name")
    (['all', 'name'], ('name', 'all', 'any'))
    """

    def __init__(self, mappings: Iterable[Json]) -> None:
        self._indexes = [_IndexSchema(mapping) for mapping in mappings]
        self._has_source = all(index.has_source for index in self._indexes)

    @classmethod
    def read(cls, cluster: Cluster, indexes: Sequence[Index]) -> Self:
        """Reads the indexes' mappings."""
        return cls(read_mappings(cluster, indexes).values())

    def behind(self, names: Iterable[str], *, text_only: bool = False) -> Behind:
        """Finds the fields behind some names. With `text_only`, a name counts only if it is analysed as text."""
        found = []
        for name in names:
            for index in self._indexes:
                matches = index.matching(name)
                found += [field for one in matches if not text_only or _is_text(one) for field in one.fields]
                if not matches and index.may_hold(name):
                    found.append(name)
        forms = {field: self._readable_form(field) for field in found}
        readable = dict.fromkeys(filter(None, forms.values()))
        return Behind(list(readable), [field for field, form in forms.items() if form is None])

    def layout(self, fields: Sequence[str]) -> Layout:
        """Says how the indexes hold these fields."""
        names = {field: self._names_of(field) for field in fields}
        return Layout(
            searched_as={field: own for field, own in names.items() if own != (field,)},
            stored=tuple(field for field in fields if self._needs_stored_values(field)),
            has_source=self._has_source,
        )

    def may_hold(self, field: str) -> bool:
        """Tells whether a document of some index can have this field of its own."""
        return any(index.may_hold(field) for index in self._indexes)

    def can_read(self, field: str) -> bool:
        """Tells whether every index that can have a field gives its values back."""
        holders = [index for index in self._indexes if index.may_hold(field)]
        return all(index.stores(field) or (self._has_source and index.keeps_in_source(field)) for index in holders)

    def paths(self) -> list[str]:
        """Lists the fields and objects that documents can have."""
        return sorted({path for index in self._indexes for path in index.paths})

    def names(self) -> list[str]:
        """Lists the names that a search can use."""
        return sorted({name for index in self._indexes for name in index.names})

    def fields_of(self, types: Collection[str]) -> set[str]:
        """Finds the fields that are of some types, or have a multi-field that is."""
        names = (name for index in self._indexes for name in index.names.values())
        return {name.fields[0] for name in names if name.definition["type"] in types}

    def aliases_of(self, fields: Collection[str]) -> set[str]:
        """Finds the aliases of some fields."""
        return {alias for index in self._indexes for alias, path in index.aliases.items() if path in fields}

    def can_filter_on(self, name: str) -> bool:
        """Tells whether a `term` outside any `nested` query can find documents by this name."""
        return any(index.can_filter_on(name) for index in self._indexes)

    def _readable_form(self, field: str) -> str | None:
        """A stored multi-field has the same values."""
        forms = [field, *(form for index in self._indexes for form in index.stored_forms_of(field))]
        return next(filter(self.can_read, forms), None)

    def _needs_stored_values(self, field: str) -> bool:
        """A stored target of `copy_to` has the copies too, which are wanted only if their originals are lost."""
        for index in self._indexes:
            if index.stores(field):
                own, *copied = index.names[field].fields
                if not (self._has_source and index.keeps_in_source(own)) or not all(map(self._readable_form, copied)):
                    return True
        return False

    def _names_of(self, field: str) -> tuple[str, ...]:
        """Its own name comes first if it is indexed, and else last, so that a pattern gives one that matches."""
        names = {name for index in self._indexes for name in index.names_of(field)}
        return tuple(dict.fromkeys([*sorted(names, key=lambda name: (name != field, name)), field]))


class _IndexSchema:
    def __init__(self, mapping: Json) -> None:
        self._source: Json = mapping.get("_source", {})
        self.has_source = self._source.get("enabled") is not False
        self._nested = nested_prefixes(mapping)
        self._computed = {*mapping.get("runtime", ()), *mapping.get("derived", ()), "_index", "_routing"}
        self._is_blank = not mapping.get("properties")
        self._takes_any_field = self._is_blank or _ignores_new_fields(mapping)

        definitions = dict(walk_mapping(mapping))
        self.aliases = {path: field["path"] for path, field in definitions.items() if field.get("type") == "alias"}
        self.paths = {path: field for path, field in definitions.items() if path not in self.aliases}
        self.names = _names_in(self.paths)
        self.names |= {alias: self.names[path] for alias, path in self.aliases.items() if path in self.names}
        self._flat = tuple(f"{path}." for path, field in self.paths.items() if field.get("type") in _FLAT_TYPES)
        self._unmapped = tuple(f"{path}." for path, field in self.paths.items() if _ignores_new_fields(field))

    def matching(self, pattern: str) -> list[_Name]:
        """The parts of a `search_as_you_type` field, such as `title._2gram`, are in no mapping."""
        if "*" in pattern:
            return [one for name, one in sorted(self.names.items()) if fnmatchcase(name, pattern)]
        parent, _, last = pattern.rpartition(".")
        found = self.names.get(pattern) or (self.names.get(parent) if last.startswith("_") else None)
        return [found] if found else []

    def may_hold(self, field: str) -> bool:
        """A mapping says nothing of what lies inside an object that isn't indexed."""
        if field in self.names:
            return field in self.paths or self.stores(field)
        is_unmapped = self._takes_any_field or field.startswith(self._flat + self._unmapped)
        return field in self.paths or (is_unmapped and "*" not in field)

    def keeps_in_source(self, field: str) -> bool:
        is_included = not self._source.get("includes") or _selects(self._source["includes"], field)
        return is_included and not _selects(self._source.get("excludes", ()), field)

    def stores(self, name: str) -> bool:
        """What a nested document stores is no part of a hit."""
        one = self.names.get(name)
        is_own = one is not None and one.fields[0] in (name, name.rpartition(".")[0])
        definition = one.definition if one and is_own and not name.startswith(self._nested) else {}
        return definition.get("store") is True and definition.get("type") in _STRING_TYPES

    def stored_forms_of(self, field: str) -> list[str]:
        forms = (f"{field}.{name}" for name in self.paths.get(field, {}).get("fields", ()))
        return list(filter(self.stores, forms))

    def names_of(self, field: str) -> list[str]:
        """A stored multi-field stands for its field, and an object for all that is inside it."""
        own = self.names[field].fields[0] if field in self.names else field
        return [
            name
            for name, one in self.names.items()
            if _is_text(one) or name == field
            if one.definition.get("index") is not False
            if any(f"{held}.".startswith(f"{own}.") for held in one.fields)
        ]

    def can_filter_on(self, name: str) -> bool:
        is_mapped = name in self.names or name.startswith(self._flat)
        return self._is_blank or name in self._computed or (is_mapped and not name.startswith(self._nested))


def _names_in(paths: dict[str, Json]) -> dict[str, _Name]:
    """A copy is not copied again, but does reach its target's multi-fields."""
    copied = defaultdict(list)
    for path, field in paths.items():
        for target in field.get("copy_to", ()):
            copied[target].append(path)

    names: dict[str, _Name] = {}
    for path, field in paths.items():
        if "properties" not in field and field.get("type") not in (None, "object", "nested"):
            forms = {path: field} | {f"{path}.{name}": form for name, form in field.get("fields", {}).items()}
            names |= {name: _Name(form, [path, *copied[path]]) for name, form in forms.items()}
    return names


def _is_text(name: _Name) -> bool:
    return name.definition.get("type") in TEXT_TYPES


def _selects(patterns: Iterable[str], field: str) -> bool:
    """Tells whether one of `_source`'s includes or excludes reaches the field, an object around it, or a part of it."""
    return any(
        fnmatchcase(field, pattern) or fnmatchcase(field, f"{pattern}.*") or pattern.startswith(f"{field}.")
        for pattern in patterns
    )


def _ignores_new_fields(mapping: Json) -> bool:
    return mapping.get("enabled") is False or str(mapping.get("dynamic")).lower() == "false"
