"""Makes the parts of a click table, within its limits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dssm_encoder.clicks.hashes import hashes_of, query_hash
from dssm_encoder.clicks.part import KEY_OFFSET_BYTES, PAIR_BYTES, POPULARITY_BYTES, SPEEDS, Pairs, Part, Popularity
from dssm_encoder.clicks.similar import LoggedQuery, QueryIndex
from dssm_encoder.text.alphabet import Alphabet

MAX_PAIRS = 10_000_000
MAX_BYTES = 218_000_000
MAX_PER_ROW = 32
MAX_POPULAR = 2_000_000

ALL_DOCUMENTS = ""
"""The key under which `popular` has the sum of a context's clicks."""


def part_of(
    keys: Sequence[str], pairs: Pairs, popular: Pairs, queries: Sequence[LoggedQuery], *, is_delta: bool = False
) -> Part:
    """Builds a base, or a delta, which also says what has no clicks left. Past a limit, the least clicked go.

    `popular` has each document's clicks for any query, with a context's hash in the place of a row.
    """
    popular = _most_clicked(popular if is_delta else popular.take(popular.totals > 0), MAX_POPULAR)
    hashes = np.where([key == ALL_DOCUMENTS for key in keys], 0, hashes_of(keys))
    popularity = Popularity(popular.rows ^ hashes[popular.documents], popular.counts)
    index = QueryIndex.of(queries)
    room = MAX_BYTES - POPULARITY_BYTES * len(popularity.hashes) - sum(column.nbytes for column in index)

    pairs = _most_clicked(_best_of_each_row(pairs, keeps_empty_rows=is_delta), MAX_PAIRS)
    # A key takes room once, with the first pair that names it.
    named, first_pairs = np.unique(pairs.documents, return_index=True)
    sizes = np.full(len(pairs.rows), PAIR_BYTES)
    key_sizes = [KEY_OFFSET_BYTES + len(keys[number].encode(errors="replace")) for number in named.tolist()]
    sizes[first_pairs] += np.array(key_sizes, np.int64)
    return Part.pack(keys, pairs.take(sizes.cumsum() <= room), popularity, index)


def base_of_texts(
    clicks: Iterable[tuple[str, str, float]], popularity: Mapping[str, float], alphabet: Alphabet
) -> Part:
    """Builds a table with no contexts and one speed, from the clicks of each query text and key, and of each key.

    Spellings of one query share a row. A pair gets their largest count, or one client could count for each.

    >>> from dssm_encoder.text.alphabet import current_alphabet
    >>> base = base_of_texts([("Blue mug", "a", 48), ("blue  mug!", "b", 1)], {"a": 50}, current_alphabet())
    >>> base.row(query_hash("blue mug", current_alphabet()))
    {'a': [48.0, 0.0, 0.0], 'b': [1.0, 0.0, 0.0]}
    """
    clicks = sorted((click for click in clicks if click[2] > 0), key=lambda click: click[2])
    rows = {text: query_hash(text, alphabet) for text, _, _ in clicks}
    pairs = {(rows[text], key): count for text, key, count in clicks}
    popular = {(0, key): count for key, count in popularity.items()} | {(0, ALL_DOCUMENTS): sum(popularity.values())}
    keys = sorted({key for _, key in (*pairs, *popular)})

    totals: Counter[int] = Counter()
    for (row, _), count in pairs.items():
        totals[row] += count  # type: ignore[assignment]
    texts = {row: text for text, row in rows.items()}
    queries = [LoggedQuery(row, alphabet.words(texts[row])) for row, _ in totals.most_common()]
    return part_of(keys, _columns(pairs, keys), _columns(popular, keys), queries)


def _columns(counts: Mapping[tuple[int, str], float], keys: Sequence[str]) -> Pairs:
    numbers = {key: number for number, key in enumerate(keys)}
    at_each_speed = np.zeros((len(counts), SPEEDS), np.float32)
    at_each_speed[:, 0] = list(counts.values())
    rows = np.array([row for row, _ in counts], np.int64)
    return Pairs(rows, np.array([numbers[key] for _, key in counts], np.uint32), at_each_speed)


def _most_clicked(pairs: Pairs, count: int) -> Pairs:
    return pairs.take(np.argsort(-pairs.totals, kind="stable")[:count])


def _best_of_each_row(pairs: Pairs, *, keeps_empty_rows: bool) -> Pairs:
    pairs = pairs.take(np.lexsort((-pairs.totals, pairs.rows)))
    ranks = np.arange(len(pairs.rows)) - pairs.rows.searchsorted(pairs.rows)
    return pairs.take((ranks < MAX_PER_ROW) & ((pairs.totals > 0) | ((ranks == 0) & keeps_empty_rows)))
