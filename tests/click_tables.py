"""Builds click tables from plain lists. Only this file knows how counts get into a part, or a table to Java."""

import numpy as np

from dssm_encoder.clicks.building import base_of, delta_between
from dssm_encoder.clicks.hashes import context_hash, query_hash
from dssm_encoder.clicks.part import Pairs
from dssm_encoder.clicks.table import ClickTable, Keying
from dssm_encoder.text.alphabet import current_alphabet


def hash_of(query):
    return query_hash(query, current_alphabet())


def table_of(clicks=(), popularity=(), *, is_shared=True):
    """Makes a base from (query, context, key, count) and (context, key, count). A context of None is everyone."""
    keys = sorted({key for *_, key, _ in [*clicks, *popularity]})

    def columns(entries):
        rows = [query ^ context_hash(context, is_shared=is_shared) for query, context, _, _ in entries]
        documents = [keys.index(key) for _, _, key, _ in entries]
        return Pairs(np.int64(rows), np.uint32(documents), np.float32([count for *_, count in entries]))

    pairs = columns([(hash_of(query), *rest) for query, *rest in clicks])
    popular = columns([(0, *entry) for entry in popularity])
    return ClickTable([(base_of(keys, pairs, popular), 1)], Keying(is_shared=is_shared))


def refreshed(table, clicks=(), popularity=(), *, share_left=1):
    """Fades a table to `share_left`, and adds the delta that brings it to these counts."""
    faded = ClickTable([(part, scale * share_left) for part, scale in table.parts], table.keying)
    [(whole, _)] = table_of(clicks, popularity, is_shared=table.keying.is_shared).parts
    return ClickTable([*faded.parts, (delta_between(faded, whole), 1)], table.keying)


def contents_of(table):
    """The bytes of the base, and of each delta."""
    return [part.content for part, _ in table.parts]


def for_java(table):
    """Writes a table as Hits.java reads it."""
    parts = [{"content": part.content.hex(), "scale": scale} for part, scale in table.parts]
    return {"parts": parts, "is_shared": table.keying.is_shared}
