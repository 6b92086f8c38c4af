"""Team-draft interleaving (Radlinski, Kurup and Joachims, 2008). TeamDraft.java is its twin, with other coins."""

import random
from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Pick(NamedTuple):
    team: int
    rank: int
    """In that team's ranking."""
    agreed: bool


def draft(first: Sequence[Hashable], second: Sequence[Hashable], seed: str) -> list[Pick]:
    """In each round, a coin says which team first adds its best document that is still free.

    The top on which both agree belongs to neither. Longer rankings give a longer draft with the same start.

    >>> [pick.rank for pick in draft("abc", "acb", "seed")]
    [0, 1, 1]
    """
    length = min(len(first), len(second))
    agreed = next((rank for rank in range(length) if first[rank] != second[rank]), length)
    picks, taken, coin = [Pick(0, rank, True) for rank in range(agreed)], set(first[:agreed]), random.Random(seed)
    free = [((rank, one) for rank, one in enumerate(ranking) if one not in taken) for ranking in (first, second)]
    team = 0
    for turn in range(length - agreed):
        team = 1 - team if turn % 2 else coin.getrandbits(1)
        rank, document = next(free[team])
        taken.add(document)
        picks.append(Pick(team, rank, False))
    return picks
