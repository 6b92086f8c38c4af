"""Launches a product that users prefer, and follows its rank as their clicks are learnt."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from dssm_encoder.text.field_text import field_texts
from dssm_reranker.api.connection import Connection
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.demo.dataset import Dataset, index_documents
from dssm_reranker.demo.simulation import Users, until_next_refresh
from dssm_reranker.errors import InvalidInput
from dssm_reranker.retraining.config import Config

_ID = "launched"
_QUERIES_TRIED = 50
_HOURS = 8
_SEARCHES_AN_HOUR = 60
"""About half are for the launch's query."""
_APPEAL_OF_THE_OTHERS = 0.3


@dataclass(frozen=True)
class Hour:
    """An hour's searches for the launch's query, their clicks on the product, and its rank after the refresh."""

    searches: int
    clicks: int
    rank: int | None
    """None if it is not on the first page."""


@dataclass(frozen=True)
class Launch:
    """How a new product fared in the searches for one query."""

    title: str
    words: str
    first_rank: int | None
    hours: list[Hour]


def launch(
    connection: Connection, path: Path, dataset: Dataset, queries: Sequence[JudgedQuery], users: Users, start: datetime
) -> Launch:
    """Adds a new edition of what a busy query wants. Each hour's clicks go into the log that `path` configures."""
    cluster, config = connection.cluster, Config.read(path)
    [log] = config.log_files
    query, title = _add_new_edition(cluster, config.index, dataset, queries)

    top_grade = max(grade for one in queries for grade in one.grades.values())
    grades = {id: _APPEAL_OF_THE_OTHERS * grade for id, grade in query.grades.items()} | {_ID: top_grade}
    others = [one for one in queries if one is not query]
    traffic = [replace(query, grades=grades, frequency=sum(one.frequency for one in others)), *others]

    engine = until_next_refresh(cluster, config.index, dataset.template)
    first_rank = engine(query, "").rank_of(_ID)
    hours = []
    for hour in range(1, _HOURS + 1):
        of_hour = replace(users, searches=_SEARCHES_AN_HOUR, seed=hour)
        rows = list(of_hour.rows(traffic, engine, 1 / 24, start + timedelta(hours=hour)))
        with log.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        connection.retrain(config)

        engine = until_next_refresh(cluster, config.index, dataset.template)
        own = [row for row in rows if row.query == query.text]
        clicks = sum(row.clicked for row in own if row.doc_id == _ID)
        hours.append(Hour(len({row.query_id for row in own}), clicks, engine(query, "").rank_of(_ID)))
    return Launch(title, query.text, first_rank, hours)


def _add_new_edition(
    cluster: Cluster, index: str, dataset: Dataset, queries: Sequence[JudgedQuery]
) -> tuple[JudgedQuery, str]:
    """Indexes a copy of a query's best document, under a longer title. Returns the query and that title.

    It takes the busiest query whose first page then shows the copy, since nobody clicks what they don't see.
    """
    documents = dict(dataset.documents())
    title_field = dataset.fields[0]
    for query in sorted(queries, key=lambda query: -query.frequency)[:_QUERIES_TRIED]:
        source = documents.get(max(query.grades, key=query.grades.__getitem__), {})
        [old_title] = field_texts(source, [title_field])
        title = f"{old_title}, new edition"
        index_documents(cluster, index, [(_ID, source | {title_field: title})])
        if until_next_refresh(cluster, index, dataset.template)(query, "").rank_of(_ID):
            return query, title
    raise InvalidInput("No busy query of the dataset finds its best document on the first page. Check its query.json.")
