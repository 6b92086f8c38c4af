"""Writes rankings, with their topics and qrels, for trec_eval and the tools that follow it."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.data.tables import defuse
from dssm_reranker.evaluation.metrics import whole_scale


def run_files(folder: Path, runs: Iterable[str]) -> list[Path]:
    """The files that `write_runs` writes."""
    return [folder / "topics.tsv", folder / "qrels.txt", *(folder / f"{name}.run" for name in runs)]


def write_runs(folder: Path, queries: Sequence[JudgedQuery], runs: Mapping[str, Sequence[Sequence[str]]]) -> None:
    """Scores come from ranks, because trec_eval would break the engine's ties in an order of its own."""
    plain = all(re.fullmatch(r"\w[\w.:-]*", query.id) for query in queries)
    topics = [query.id if plain else f"q{number}" for number, query in enumerate(queries, 1)]
    scale = whole_scale(queries)
    topics_file, qrels_file, *ranking_files = run_files(folder, runs)
    with topics_file.open("w", encoding="utf-8", newline="") as file:
        rows = zip(topics, (defuse(query.text) for query in queries), strict=True)
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows([("query_id", "query"), *rows])
    with qrels_file.open("w", encoding="utf-8") as file:
        for topic, query in zip(topics, queries, strict=True):
            file.writelines(f"{topic} 0 {_token(id)} {round(grade * scale)}\n" for id, grade in query.grades.items())
    for (name, rankings), path in zip(runs.items(), ranking_files, strict=True):
        with path.open("w", encoding="utf-8") as file:
            for topic, ids in zip(topics, rankings, strict=True):
                file.writelines(
                    f"{topic} Q0 {_token(id)} {n} {len(ids) + 1 - n} {name}\n" for n, id in enumerate(ids, 1)
                )


def _token(id: str) -> str:
    return re.sub(r"\s", lambda space: quote(space[0]), id)
