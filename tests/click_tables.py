"""Builds click tables from plain lists. Only this file knows how counts get into a part, or a table to Java.

Clicks are (query, context, key, count), and popularity is (context, key, count). A context of None is everyone. A
count is [slow, medium, fast], or a number for the slow speed alone.
"""

from collections import defaultdict

import numpy as np

from dssm_encoder.clicks.building import ALL_DOCUMENTS, part_of
from dssm_encoder.clicks.hashes import context_hash, query_hash
from dssm_encoder.clicks.part import SPEEDS, Pairs
from dssm_encoder.clicks.similar import LoggedQuery
from dssm_encoder.clicks.table import UNFADED, ClickTable, Keying, Speeds
from dssm_encoder.text.alphabet import current_alphabet
from dssm_encoder.text.signature import query_probes


class Table(ClickTable):
    """Keeps what it was made of."""

    def __init__(self, parts, keying, speeds):
        super().__init__(parts, keying, speeds=speeds)
        self.parts, self.speeds = parts, speeds


def hash_of(query):
    return query_hash(query, current_alphabet())


def borrowed_by(table, query, context=None):
    return table.borrowed(hash_of(query), query_probes(current_alphabet().words(query)), context)


def at_each_speed(count):
    return np.float32([count, 0, 0] if np.isscalar(count) else count)


def part_with(clicks=(), popularity=(), *, is_shared=True, is_delta=False):
    """A context's total is the sum of its popularity, unless that has the key `ALL_DOCUMENTS`."""
    totals = defaultdict(float)
    for context, _, count in popularity:
        totals[context] += at_each_speed(count)
    popular = {(context, ALL_DOCUMENTS): total for context, total in totals.items()}
    popular |= {(context, key): count for context, key, count in popularity}
    keys = sorted({key for _, _, key, _ in clicks} | {key for _, key in popular})
    numbers = {key: number for number, key in enumerate(keys)}

    def columns(entries):
        rows = [query ^ context_hash(context, is_shared=is_shared) for query, context, _, _ in entries]
        counts = np.float32([at_each_speed(count) for *_, count in entries]).reshape(-1, SPEEDS)
        return Pairs(np.int64(rows), np.uint32([numbers[key] for _, _, key, _ in entries]), counts)

    pairs = columns([(hash_of(query), *rest) for query, *rest in clicks])
    popular = columns([(0, *name, count) for name, count in popular.items()])
    return part_of(keys, pairs, popular, _lenders(clicks, is_shared), is_delta=is_delta)


def _lenders(clicks, is_shared):
    totals = defaultdict(float)
    for query, context, _, count in clicks:
        if context is None or not is_shared:
            words = tuple(current_alphabet().words(query))
            totals[LoggedQuery(hash_of(query), words, context_hash(context, is_shared=False))] += at_each_speed(count)[
                0
            ]
    return sorted(filter(totals.get, totals), key=totals.get, reverse=True)


def table_of(clicks=(), popularity=(), *, is_shared=True, speeds=None):
    base = part_with(clicks, popularity, is_shared=is_shared)
    return Table([(base, UNFADED)], Keying(is_shared=is_shared), speeds or Speeds())


def with_delta(table, clicks=(), popularity=(), *, shares_left=UNFADED):
    """Fades each speed of a table, and adds a delta."""
    faded = [(part, tuple(np.multiply(scales, shares_left).tolist())) for part, scales in table.parts]
    delta = part_with(clicks, popularity, is_shared=table.keying.is_shared, is_delta=True)
    return Table([*faded, (delta, UNFADED)], table.keying, table.speeds)


def for_java(table):
    """Writes a table as Hits.java reads it."""
    parts = [{"content": part.content.hex(), "scales": scales} for part, scales in table.parts]
    return {"parts": parts, "is_shared": table.keying.is_shared, "priors": table.speeds.priors}
