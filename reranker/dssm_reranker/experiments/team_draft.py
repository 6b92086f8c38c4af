"""Team-draft interleaving (Radlinski, Kurup and Joachims, 2008). TeamDraft.java is its twin."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

_64_BITS = 2**64 - 1


class Pick(NamedTuple):
    """One place on an interleaved page."""

    team: int
    """0 for the first ranking, and 1 for the second."""
    rank: int
    """In that team's ranking."""
    agreed: bool
    """Whether it is in the top on which both rankings agree."""


def coin_seed(experiment: str, client_id: str, best_hit: str) -> str:
    """Make the seed of a search's coin, from the id of the control's best hit.

    So the coin differs from query to query, and is the same for each page of one.
    """
    return f"{experiment}:{client_id}:{best_hit}"


def draft(first: Sequence[Hashable], second: Sequence[Hashable], seed: str) -> list[Pick]:
    """Interleave two rankings. In each round, a coin says which team first adds its best document that is still free.

    The top on which both agree belongs to neither. Longer rankings give a longer draft with the same start.

    >>> [pick.rank for pick in draft("abc", "acb", "seed")]
    [0, 1, 1]
    """
    rankings = (first, second)
    length = min(len(first), len(second))
    agreed = 0
    while agreed < length and first[agreed] == second[agreed]:
        agreed += 1
    picks = [Pick(0, rank, agreed=True) for rank in range(agreed)]
    taken = set(first[:agreed])
    next_ranks = [agreed, agreed]
    tosses = _coin_tosses(seed)
    team = 0
    for turn in range(length - agreed):
        team = next(tosses) if turn % 2 == 0 else 1 - team
        ranking = rankings[team]
        while ranking[next_ranks[team]] in taken:
            next_ranks[team] += 1
        taken.add(ranking[next_ranks[team]])
        picks.append(Pick(team, next_ranks[team], agreed=False))
    return picks


def _coin_tosses(seed: str) -> Iterator[int]:
    """The plugin's coin, so that both modes show a client the same page.

    It is `nextInt(2)` of Java's SplittableRandom, started from the first 8 bytes of the seed's SHA-256.
    """
    digest = hashlib.sha256(seed.encode(errors="replace")).digest()
    state = int.from_bytes(digest[:8])
    while True:
        state = (state + 0x9E3779B97F4A7C15) & _64_BITS
        mixed = ((state ^ (state >> 33)) * 0x62A9D9ED799705F5) & _64_BITS
        mixed = ((mixed ^ (mixed >> 28)) * 0xCB24D0A5C88C35B3) & _64_BITS
        yield (mixed >> 32) & 1
