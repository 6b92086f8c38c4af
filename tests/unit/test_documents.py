"""Documents are read within the number of hits that their indexes allow."""

from types import SimpleNamespace

import pytest

from dssm_reranker.cluster.documents import ids_by_field, read_numbers, read_texts
from dssm_reranker.cluster.indexes import Selection

IDS = [str(number) for number in range(1500)]


class Copies:
    """Stands for a cluster whose indexes each hold every one of `IDS`."""

    def __init__(self, indexes, max_hits):
        self.target = Selection("shop-*", [SimpleNamespace(max_hits=max_hits)] * indexes)
        self.max_hits = max_hits

    def plain_search(self, _, body, **params):
        assert body["size"] <= self.max_hits
        [[wanted]] = [clause.values() for clause in body["query"].values()]
        hits = [{"_id": id, "fields": {"sku": [id]}} for id in wanted for _ in self.target.indexes]
        return {"hits": {"hits": hits[: body["size"]]}}


@pytest.mark.parametrize(("indexes", "max_hits"), [(1, 10_000), (1, 500), (2, 1000), (12, 10_000)])
def test_every_document_is_found(indexes, max_hits):
    cluster = Copies(indexes, max_hits)
    assert read_texts(cluster, cluster.target, IDS, ()).keys() == set(IDS)
    assert ids_by_field(cluster, cluster.target, "sku", IDS).keys() == set(IDS)


def test_which_of_several_hits_stands_for_an_id_or_a_value():
    hits = [
        {"_id": "a", "_source": {"title": "mug"}, "fields": {"sku": ["x"]}},
        {"_id": "a", "_source": {"title": "hat"}, "fields": {"price": [3]}},
        {"_id": "b", "fields": {"sku": ["x"]}},
    ]
    cluster = SimpleNamespace(plain_search=lambda *_, **params: {"hits": {"hits": hits}})
    target = Copies(2, 10_000).target
    assert read_texts(cluster, target, ["a"], ["title"]) == {"a": ["mug"]}
    assert read_numbers(cluster, target, ["a"], ["price"]) == {"price": {"a": 3}}
    assert ids_by_field(cluster, target, "sku", ["x"]) == {"x": "b"}
