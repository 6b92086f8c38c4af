"""nDCG and MRR, as trec_eval defines them: the gain is the grade, and an unjudged document counts as 0."""

from collections.abc import Sequence

import ir_measures
import numpy as np
from numpy.typing import NDArray

from dssm_reranker.data.judgments import JudgedQuery

PRIMARY = "nDCG@10"
"""The metric that verdicts and choices rest on."""
METRICS = ("nDCG@1", "nDCG@3", PRIMARY, "MRR")

PerQuery = NDArray[np.float64]
"""One metric's value for each query."""

_SCALED_TOP_GRADE = 1000
"""trec_eval takes whole grades, so fractions are scaled up. nDCG doesn't depend on the scale."""


class Scorer:
    """Scores rankings of the same queries, which are given in the same order."""

    def __init__(self, queries: Sequence[JudgedQuery], metrics: Sequence[str] = METRICS) -> None:
        scale = grade_scale(queries)
        qrels = {str(position): whole_grades(query, scale) for position, query in enumerate(queries)}

        measures = {name: ir_measures.parse_measure(name) for name in metrics if name != "MRR"}
        if "MRR" in metrics:
            # A grade of 1 is relevant; on a scale that ends at or near 1, its upper half is.
            least_relevant = min(1, max(_all_grades(queries)) / 2)
            measures["MRR"] = ir_measures.RR(rel=max(1, round(least_relevant * scale)))

        self._names = {measure: name for name, measure in measures.items()}
        self._evaluator = ir_measures.pytrec_eval.evaluator(list(self._names), qrels)
        self._query_count = len(queries)

    def per_query(self, rankings: Sequence[Sequence[str]]) -> dict[str, PerQuery]:
        """Scores each query's ranking of document ids, by each metric. A query with no hits scores 0."""
        run = {}
        for position, ranking in enumerate(rankings):
            if ranking:
                # Scores come from ranks, because trec_eval would break the engine's ties in an order of its own.
                run[str(position)] = {document: float(-rank) for rank, document in enumerate(ranking)}

        values = {name: np.zeros(self._query_count) for name in self._names.values()}
        for result in self._evaluator.iter_calc(run):
            name = self._names[result.measure]
            values[name][int(result.query_id)] = result.value
        return values


def grade_scale(queries: Sequence[JudgedQuery]) -> float:
    """Returns what to multiply the grades by, so that rounding them to whole numbers loses next to nothing.

    trec_eval's time grows with the largest grade, so the scale is no larger than it has to be.
    """
    grades = _all_grades(queries)
    if all(grade == int(grade) for grade in grades):
        return 1
    return _SCALED_TOP_GRADE / max(grades)


def whole_grades(query: JudgedQuery, scale: float) -> dict[str, int]:
    """Returns a query's grades as trec_eval takes them, given the `grade_scale` of all the queries."""
    return {document: round(grade * scale) for document, grade in query.grades.items()}


def _all_grades(queries: Sequence[JudgedQuery]) -> list[float]:
    grades: list[float] = []
    for query in queries:
        grades.extend(query.grades.values())
    return grades
