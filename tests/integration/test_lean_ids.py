"""An operation's searches get their hits' ids by sequence number."""

import pytest

from dssm_reranker.cluster import lean_ids
from dssm_reranker.cluster.lean_ids import LeanIds
from dssm_reranker.deployment.target import Target
from support import CATALOGUE, match, ranking

pytestmark = pytest.mark.modes("plugin")
BODIES = [{"query": match(words), "size": 70, "_source": False} for words in ("blue cup", "red", "nothing")]


def expected_of(shop):
    return [ranking(shop.bm25(**body)) for body in BODIES]


@pytest.mark.parametrize("shards", [1, 3])
def test_the_hits_have_their_own_ids_also_after_a_write(new_shop, shards):
    shop = new_shop(shards=shards)
    searches = LeanIds(shop.cluster, Target.to_read(shop.cluster, shop.name))
    assert list(map(ranking, searches.search(BODIES))) == expected_of(shop)
    shop.put("p0", CATALOGUE["p70"])
    assert list(map(ranking, searches.search(BODIES))) == expected_of(shop)


def test_a_hit_that_is_rewritten_before_its_id_is_read_is_not_lost(shop, monkeypatch):
    multi_search = lean_ids.multi_search

    def and_then_write(*arguments):
        monkeypatch.undo()
        answers = multi_search(*arguments)
        shop.put("p0", CATALOGUE["p0"])
        return answers

    monkeypatch.setattr(lean_ids, "multi_search", and_then_write)
    found = LeanIds(shop.cluster, Target.to_read(shop.cluster, shop.name)).search(BODIES)
    assert list(map(ranking, found)) == expected_of(shop)
