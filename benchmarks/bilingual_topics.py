"""The bilingual topic model of Gao et al. (2011): a query and its relevant title share one mix of topics."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

_ITERATIONS = 30
# What the Dirichlet priors of a MAP estimate add to each expected count.
_MIX_PRIOR = 0.01
_WORD_PRIOR = 0.001


class BilingualTopics(NamedTuple):
    """Holds each topic's two distributions over words, [topics, words]."""

    of_queries: NDArray[Any]
    of_titles: NDArray[Any]

    @classmethod
    def fit(cls, queries: Any, titles: Any, topics: int) -> "BilingualTopics":
        """Runs EM on the word counts of some pairs. Each side is a sparse matrix, [pairs, words]."""
        generator = np.random.default_rng(0)
        of_queries = of_titles = normalize(1 + generator.random((topics, queries.shape[1]), np.float32), "l1")
        mixes = normalize(generator.random((queries.shape[0], topics), np.float32), "l1")
        for _ in range(_ITERATIONS):
            from_queries, query_words = _expected_counts(queries, mixes, of_queries)
            from_titles, title_words = _expected_counts(titles, mixes, of_titles)
            mixes = normalize(from_queries + from_titles + _MIX_PRIOR, "l1")
            of_queries = normalize(query_words + _WORD_PRIOR, "l1")
            of_titles = normalize(title_words + _WORD_PRIOR, "l1")
        return cls(of_queries, of_titles)

    def fold_in(self, titles: Any) -> NDArray[Any]:
        """Finds each title's mix of topics, from its own words alone. Returns [titles, topics]."""
        mixes: NDArray[Any] = np.ones((titles.shape[0], len(self.of_titles)), np.float32)
        for _ in range(_ITERATIONS):
            from_titles, _ = _expected_counts(titles, mixes, self.of_titles)
            mixes = normalize(from_titles + _MIX_PRIOR, "l1")
        return mixes


def _expected_counts(counts: Any, mixes: NDArray[Any], topics: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The E-step: how many words each topic accounts for, as [texts, topics] and as [topics, words]."""
    ratios = counts.tocoo(copy=True)
    ratios.data /= np.einsum("ij,ij->i", mixes[ratios.row], topics.T[ratios.col])
    return mixes * (ratios @ topics.T), topics * (ratios.T @ mixes).T
