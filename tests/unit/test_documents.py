"""Documents are read by their keys, within the number of hits that their indexes allow."""

from types import SimpleNamespace

import pytest

from dssm_reranker.cluster.documents import read_numbers, read_texts, rekeyed
from dssm_reranker.cluster.indexes import Selection

KEYS = [str(number) for number in range(1500)]


def selection(indexes, max_hits=10_000, id_field=None):
    return Selection("shop-*", [SimpleNamespace(name="shop", max_hits=max_hits)] * indexes, id_field=id_field)


def answering(hits):
    return SimpleNamespace(plain_search=lambda *_, **params: {"hits": {"hits": hits}}, request=lambda *_: {})


class Copies:
    """Stands for a cluster whose indexes each hold every one of `KEYS`, as an `_id` or in the id field."""

    def __init__(self, target):
        self.target = target

    def plain_search(self, _, body, **params):
        assert body["size"] <= self.target.max_hits
        sought = body["query"]["constant_score"]["filter"]
        if self.target.id_field:
            clauses = sought["bool"]["should"]
            assert len(clauses) <= 1024
            values = [clause["match"]["sku"]["query"] for clause in clauses if "match" in clause]
            found = [{"_id": f"of {value}", "fields": {"sku": [value]}} for value in values]
        else:
            found = [{"_id": id} for id in sought["ids"]["values"]]
        return {"hits": {"hits": [hit for hit in found for _ in self.target.indexes][: body["size"]]}}


@pytest.mark.parametrize("id_field", [None, "sku"])
@pytest.mark.parametrize(("indexes", "max_hits"), [(1, 10_000), (1, 500), (2, 1000), (12, 10_000), (3, 500)])
def test_every_document_is_found(indexes, max_hits, id_field):
    target = selection(indexes, max_hits, id_field)
    assert read_texts(Copies(target), target, KEYS, ()).keys() == set(KEYS)


def test_the_first_of_several_hits_stands_for_a_key():
    cluster = answering(
        [
            {"_id": "a", "_source": {"title": "mug"}, "fields": {"sku": ["x"], "price": [5, 3]}},
            {"_id": "a", "_source": {"title": "hat"}, "fields": {"sku": ["y"], "price": [1]}},
            {"_id": "b", "_source": {"title": "pan"}, "fields": {"sku": ["x"]}},
        ]
    )
    assert read_texts(cluster, selection(2), ["a"], ["title"]) == {"a": ["mug"]}
    assert read_numbers(cluster, selection(2), ["a"], ["price"]) == {"price": {"a": 3}}
    assert read_texts(cluster, selection(2, id_field="sku"), ["x"], ["title"]) == {"x": ["mug"]}


def test_a_documents_key_is_its_first_value_in_the_id_field_or_else_its_id():
    cluster = answering([{"_id": "a", "fields": {"sku": [7, 12]}}, {"_id": "b"}])
    assert rekeyed(cluster, selection(1), ["a", "b", "gone"], "sku") == {"a": "7", "b": "b"}
