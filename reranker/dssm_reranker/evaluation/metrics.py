"""nDCG and MRR, as trec_eval defines them: the gain is the grade, and an unjudged document counts as 0."""

from collections.abc import Mapping, Sequence

import ir_measures
import numpy as np
from numpy.typing import NDArray

from dssm_reranker.data.judgments import JudgedQuery

PRIMARY = "nDCG@10"
METRICS = ("nDCG@1", "nDCG@3", PRIMARY, "MRR")

PerQuery = NDArray[np.float64]

_STEPS = 1000
"""trec_eval takes whole grades, so fractions are scaled up. nDCG doesn't depend on the scale."""


class Scorer:
    """Scores rankings of the same queries, which are given in the same order."""

    def __init__(self, queries: Sequence[JudgedQuery], metrics: Sequence[str] = METRICS) -> None:
        top = max(grade for query in queries for grade in query.grades.values())
        scale = whole_scale(queries)
        qrels = {
            str(position): {document: round(grade * scale) for document, grade in query.grades.items()}
            for position, query in enumerate(queries)
        }
        # For MRR, a grade of 1 is relevant; on a scale that ends at or near 1, its upper half is.
        measures = {name: ir_measures.parse_measure(name) for name in metrics if name != "MRR"}
        if "MRR" in metrics:
            measures["MRR"] = ir_measures.RR(rel=max(1, round(min(1, top / 2) * scale)))
        self._names = {measure: name for name, measure in measures.items()}
        self._evaluator = ir_measures.pytrec_eval.evaluator(list(self._names), qrels)
        self._queries = len(queries)

    def per_query(self, rankings: Sequence[Sequence[str]]) -> dict[str, PerQuery]:
        """A query with no hits scores 0."""
        # Scores come from ranks, because trec_eval would break the engine's ties in an order of its own.
        run = {
            str(position): {document: float(-rank) for rank, document in enumerate(ranking)}
            for position, ranking in enumerate(rankings)
            if ranking
        }
        values = {name: np.zeros(self._queries) for name in self._names.values()}
        for result in self._evaluator.iter_calc(run):
            values[self._names[result.measure]][int(result.query_id)] = result.value
        return values


def whole_scale(queries: Sequence[JudgedQuery]) -> float:
    """trec_eval's time grows with the largest grade, so the scale is no larger than it has to be."""
    grades = [grade for query in queries for grade in query.grades.values()]
    return 1 if all(grade == int(grade) for grade in grades) else _STEPS / max(grades)


def means(per_query: Mapping[str, PerQuery]) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in per_query.items()}
