"""Turns reformulations into the rules of a synonyms file, in Solr's format, which both engines read."""

import re
from collections.abc import Sequence

from dssm_reranker.insights.demand import Rewording

_LEAST_SHARE = 0.5
"""Of the clients who made a query's commonest reformulation."""


def is_synonym(rewording: Rewording) -> bool:
    """Tells other words for one thing from a query that was only finished, narrowed or cut short.

    >>> [is_synonym(Rewording("blue clo", typed, 2)) for typed in ("blue wardrobe", "blue closet", "clo", "clo blue")]
    [True, False, False, False]
    """
    before, after = (re.findall(r"\w+", text) for text in (rewording.query, rewording.reworded))
    was_finished = " ".join(after).startswith(" ".join(before))
    return not (was_finished or set(before) <= set(after) or set(after) <= set(before))


def rules_of(rewordings: Sequence[Rewording]) -> list[str]:
    r"""Lets each query find what its reformulations do, as well as its own hits. The commonest come first.

    >>> print(*rules_of([Rewording("#1, closet", "wardrobe", 9), Rewording("#1, closet", "sofa", 2)]))
    \#1\, closet => \#1\, closet, wardrobe
    """
    by_query: dict[str, list[Rewording]] = {}
    for one in filter(is_synonym, rewordings):
        by_query.setdefault(one.query, []).append(one)
    rules = []
    for query, found in by_query.items():
        others = [one.reworded for one in found if one.clients >= _LEAST_SHARE * found[0].clients]
        rules.append(f"{_escaped(query)} => {', '.join(map(_escaped, [query, *others]))}")
    return rules


def _escaped(text: str) -> str:
    return re.sub(r"[\\,=#]", r"\\\g<0>", text)
