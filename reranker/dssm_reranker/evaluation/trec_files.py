"""Writes rankings, with their topics and qrels, for trec_eval and the tools that follow it."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from dssm_reranker.data.formulas import escape_formula
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.evaluation.metrics import grade_scale, whole_grades


def run_files(folder: Path, runs: Iterable[str]) -> list[Path]:
    """Lists the files that `write_runs` writes: the topics, the qrels, and one for each run's name."""
    ranking_files = [folder / f"{name}.run" for name in runs]
    return [folder / "topics.tsv", folder / "qrels.txt", *ranking_files]


def write_runs(folder: Path, queries: Sequence[JudgedQuery], runs: Mapping[str, Sequence[Sequence[str]]]) -> None:
    """Writes the files from which another tool can score the same rankings.

    `runs` has, for each run's name, the document ids that each of `queries` found, best first.
    """
    topics = _topic_ids(queries)
    topics_file, qrels_file, *ranking_files = run_files(folder, runs)
    _write_topics(topics_file, topics, queries)
    _write_qrels(qrels_file, topics, queries)
    for path, (name, rankings) in zip(ranking_files, runs.items(), strict=True):
        _write_run(path, name, topics, rankings)


def _topic_ids(queries: Sequence[JudgedQuery]) -> list[str]:
    """Returns the queries' own ids if TREC's formats can hold them all, and else numbers them."""
    if all(re.fullmatch(r"\w[\w.:-]*", query.id) for query in queries):
        return [query.id for query in queries]
    return [f"q{number}" for number in range(1, len(queries) + 1)]


def _write_topics(path: Path, topics: Sequence[str], queries: Sequence[JudgedQuery]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(("query_id", "query"))
        for topic, query in zip(topics, queries, strict=True):
            writer.writerow((topic, escape_formula(query.text)))


def _write_qrels(path: Path, topics: Sequence[str], queries: Sequence[JudgedQuery]) -> None:
    scale = grade_scale(queries)
    with path.open("w", encoding="utf-8") as file:
        for topic, query in zip(topics, queries, strict=True):
            for document, grade in whole_grades(query, scale).items():
                file.write(f"{topic} 0 {_escape_spaces(document)} {grade}\n")


def _write_run(path: Path, name: str, topics: Sequence[str], rankings: Sequence[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for topic, ranking in zip(topics, rankings, strict=True):
            for rank, document in enumerate(ranking, 1):
                # Scores come from ranks, because trec_eval would break the engine's ties in an order of its own.
                score = len(ranking) + 1 - rank
                file.write(f"{topic} Q0 {_escape_spaces(document)} {rank} {score} {name}\n")


def _escape_spaces(document: str) -> str:
    return re.sub(r"\s", lambda space: quote(space[0]), document)
