"""Makes the parts of a click table: a whole base, or the delta from one table to the next."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dssm_encoder.arrays import Floats
from dssm_encoder.clicks.hashes import Hashes, hashes_of, query_hash
from dssm_encoder.clicks.part import KEY_OFFSET_BYTES, PAIR_BYTES, POPULARITY_BYTES, Pairs, Part, Popularity, find
from dssm_encoder.clicks.table import ClickTable
from dssm_encoder.text.alphabet import Alphabet

MAX_PAIRS = 10_000_000
MAX_BYTES = 210_000_000
MAX_PER_ROW = 32
MAX_POPULAR = 2_000_000

_TOLERANCE = 0.02
"""A count that is off by less than this share is not uploaded again."""


def base_of(keys: Sequence[str], pairs: Pairs, popular: Pairs) -> Part:
    """Builds a whole table. Past a limit, it drops what has the fewest clicks.

    `popular` has each document's clicks for any query, with a context's hash in the place of a row.
    """
    popularity = _popularity(hashes_of(keys), _most_clicked(popular.take(popular.counts > 0), MAX_POPULAR))
    pairs = _most_clicked(_best_of_each_row(pairs.take(pairs.counts > 0)), MAX_PAIRS)

    # A key takes room once, with the first pair that names it.
    named, first_pairs = np.unique(pairs.documents, return_index=True)
    sizes = np.full(len(pairs.rows), PAIR_BYTES)
    key_sizes = [KEY_OFFSET_BYTES + len(keys[number].encode(errors="replace")) for number in named.tolist()]
    sizes[first_pairs] += np.array(key_sizes, np.int64)
    fits = sizes.cumsum() <= MAX_BYTES - POPULARITY_BYTES * len(popularity.hashes)
    return Part.pack(keys, pairs.take(fits), popularity)


def base_of_texts(
    clicks: Iterable[tuple[str, str, float]], popularity: Mapping[str, float], alphabet: Alphabet
) -> Part:
    """Builds a table with no contexts, from the clicks of each query text and key, and of each key in all.

    >>> from dssm_encoder.text.alphabet import current_alphabet
    >>> base = base_of_texts([("Blue mug", "a", 48), ("blue  mug!", "b", 1)], {"a": 50}, current_alphabet())
    >>> base.row(query_hash("blue mug", current_alphabet()))
    {'a': 48.0, 'b': 1.0}
    """
    clicks = list(clicks)
    keys = sorted({key for _, key, _ in clicks}.union(popularity))
    numbers = {key: number for number, key in enumerate(keys)}
    rows = {text: query_hash(text, alphabet) for text in {text for text, _, _ in clicks}}
    pairs = _columns([(rows[text], numbers[key], count) for text, key, count in clicks])
    return base_of(keys, pairs, _columns([(0, numbers[key], count) for key, count in popularity.items()]))


def delta_between(table: ClickTable, whole: Part) -> Part:
    """Builds the part that, on top of `table`, gives what `whole` holds."""
    keys = whole.keys
    pairs = whole.pairs
    pair_hashes = _pair_hashes(pairs, keys)
    old_rows, old_hashes, old_counts = _pairs_in_force(table)

    positions, is_there = find(old_hashes, pair_hashes)
    counts_before = np.zeros_like(pairs.counts)
    counts_before[is_there] = old_counts[positions]
    rows_that_lost_a_pair = np.delete(old_rows, positions)
    changed_rows = np.union1d(pairs.rows[_differs(pairs.counts, counts_before)], rows_that_lost_a_pair)

    changed = pairs.take(np.isin(pairs.rows, changed_rows))
    emptied_rows = np.setdiff1d(changed_rows, changed.rows)
    emptied = _columns([(row, len(keys), 0) for row in emptied_rows.tolist()])
    return Part.pack([*keys, ""], changed.joined(emptied), _changed_popularity(table, whole))


def _columns(pairs: Sequence[tuple[int, int, float]]) -> Pairs:
    table = np.array(pairs, [("rows", np.int64), ("documents", np.uint32), ("counts", np.float32)])
    return Pairs(table["rows"], table["documents"], table["counts"])


def _most_clicked(pairs: Pairs, count: int) -> Pairs:
    return pairs.take(np.argsort(-pairs.counts, kind="stable")[:count])


def _best_of_each_row(pairs: Pairs) -> Pairs:
    """Spellings of one query share a row. A pair gets their largest count, or one client could count for each."""
    pairs = pairs.take(np.lexsort((-pairs.counts, pairs.documents, pairs.rows)))
    is_first = np.ones(len(pairs.rows), np.bool_)
    is_first[1:] = (pairs.rows[1:] != pairs.rows[:-1]) | (pairs.documents[1:] != pairs.documents[:-1])
    pairs = pairs.take(is_first)

    pairs = pairs.take(np.lexsort((-pairs.counts, pairs.rows)))
    ranks = np.arange(len(pairs.rows)) - pairs.rows.searchsorted(pairs.rows)
    return pairs.take(ranks < MAX_PER_ROW)


def _popularity(document_hashes: Hashes, most_first: Pairs) -> Popularity:
    contexts, most_clicked = np.unique(most_first.rows, return_index=True)
    hashes = np.concatenate([most_first.rows ^ document_hashes[most_first.documents], contexts])
    return Popularity(hashes, np.concatenate([most_first.counts, most_first.counts[most_clicked]]))


def _pair_hashes(pairs: Pairs, keys: Sequence[str]) -> Hashes:
    return pairs.rows + hashes_of(keys)[pairs.documents]


def _pairs_in_force(table: ClickTable) -> tuple[Hashes, Hashes, Floats]:
    """Gives the row, the hash and the count of each pair that no later part replaces, in order of their hashes."""
    columns = []
    replaced = np.zeros(0, np.int64)
    for part, scale in reversed(table.parts):
        pairs = part.pairs.take(~find(replaced, part.pairs.rows)[1] & (part.pairs.counts > 0))
        columns.append((pairs.rows, _pair_hashes(pairs, part.keys), scale * pairs.counts))
        replaced = np.union1d(replaced, part.pairs.rows)

    rows, hashes, counts = map(np.concatenate, zip(*columns, strict=True))
    order = np.argsort(hashes)
    return rows[order], hashes[order], counts[order]


def _changed_popularity(table: ClickTable, whole: Part) -> Popularity:
    hashes = np.unique(np.concatenate([whole.popularity.hashes, *(part.popularity.hashes for part, _ in table.parts)]))
    counts = ClickTable([(whole, 1)]).popular_counts(hashes)
    has_changed = _differs(counts, table.popular_counts(hashes))
    return Popularity(hashes[has_changed], counts[has_changed])


def _differs(counts: Floats, before: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.abs(counts - before) > _TOLERANCE * counts)
