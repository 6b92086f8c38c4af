"""The text behind a searched name, in mappings that no single index of the integration tests has."""

import pytest

from dssm_reranker.cluster.schema import Schema
from dssm_reranker.training.fields import stand_for

TEXT = {"type": "text"}
STORED = TEXT | {"store": True}


def schema_of(*properties, **source):
    return Schema([{"properties": one, "_source": source} for one in properties])


def test_a_name_that_is_an_alias_in_one_index_and_a_field_in_another_has_both_behind_it():
    schema = schema_of({"title": TEXT}, {"name": TEXT, "title": {"type": "alias", "path": "name"}})
    assert schema.behind(["title"]).readable == ["title", "name"]


def test_a_copy_is_not_copied_again_but_reaches_a_multi_field():
    everything = TEXT | {"fields": {"stemmed": TEXT}}
    schema = schema_of({"a": TEXT | {"copy_to": ["b"]}, "b": TEXT | {"copy_to": ["c"]}, "c": everything})
    assert schema.behind(["c.stemmed"]).readable == ["c", "b"]
    assert schema.layout(["a", "b"]).searched_as == {"a": ("a", "b"), "b": ("b", "c", "c.stemmed")}


def test_the_parts_of_a_search_as_you_type_field_stand_for_it():
    schema = schema_of({"title": {"type": "search_as_you_type"}})
    assert schema.behind(["title._2gram", "title._index_prefix"]).readable == ["title"]


def test_what_a_nested_document_stores_is_lost_to_its_hit():
    schema = schema_of({"parts": {"type": "nested", "properties": {"name": STORED}}}, excludes=["parts.*"])
    assert schema.behind(["parts.name"]) == ([], ["parts.name"])


def test_an_object_that_is_not_indexed_may_hold_anything():
    schema = schema_of({"title": TEXT, "raw": {"type": "object", "enabled": False}, "tags": {"type": "flattened"}})
    assert list(filter(schema.may_hold, ["raw.text", "tags.colour", "title.text", "other"])) == [
        "raw.text",
        "tags.colour",
    ]


def test_a_filter_reaches_aliases_multi_fields_and_flat_keys_but_not_nested_fields():
    schema = schema_of(
        {
            "store": TEXT | {"fields": {"raw": {"type": "keyword"}}},
            "shop": {"type": "alias", "path": "store"},
            "tags": {"type": "flat_object"},
            "offers": {"type": "nested", "properties": {"store": {"type": "keyword"}}},
        }
    )
    usable = ["store", "store.raw", "shop", "tags.store", "_index"]
    assert list(filter(schema.can_filter_on, [*usable, "stores", "offers", "offers.store"])) == usable


@pytest.mark.parametrize(
    ("names", "is_same"),
    [
        (["all"], True),
        (["title", "all"], True),
        (["title"], False),
        (["body", "title"], False),
        (["all", "brand"], False),
    ],
)
def test_configured_names_stand_for_a_models_fields_only_if_they_could_have_given_them(names, is_same):
    copied = TEXT | {"copy_to": ["all"]}
    schema = schema_of({"title": copied, "body": copied, "all": TEXT, "brand": TEXT})
    assert stand_for(schema, names, ["title", "body"]) == is_same
