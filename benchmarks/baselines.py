"""The models that the DSSM papers compare with. Each scores a query against some documents, given by position."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from nltk.translate import AlignedSent, IBMModel1
from numpy.typing import NDArray
from scipy import sparse
from sklearn.decomposition import NMF, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize
from torch import nn

from dssm_encoder.text.alphabet import current_alphabet

Rows = NDArray[np.int64]
Score = Callable[[str, Rows], NDArray[Any]]
_Extra = Callable[[Rows, Rows], NDArray[Any]]
"""(words, documents) -> P(word | document), [documents, words]."""

DIMENSIONS = 128
TOPICS = 100
_SHARES = (0.1, 0.3, 0.6)
_AUTO_ENCODED_WORDS = 10_000


def by_cosine(encode: Callable[[str], NDArray[Any]], documents: NDArray[Any]) -> Score:
    unit = normalize(documents)
    return lambda query, rows: unit[rows] @ normalize(encode(query))[0]


class Baselines:
    """Each method gives a model's variants, for dev to choose among. Words are split as the towers split them."""

    def __init__(self, documents: Sequence[Sequence[str]], queries: Sequence[str]) -> None:
        texts, self._words = [" ".join(document) for document in documents], current_alphabet().words
        self._vectoriser = CountVectorizer(analyzer=self._words, dtype=np.float32).fit([*texts, *queries])
        self._counts, self._titles = self._vectoriser.transform(texts), [document[0] for document in documents]
        totals = np.asarray(self._counts.sum(axis=0))[0] + 0.5
        self._background, self._lengths = totals / totals.sum(), np.asarray(self._counts.sum(axis=1))
        self._tf_idf = TfidfTransformer(sublinear_tf=True).fit(self._counts)

    def unigram(self) -> list[Score]:
        """Query likelihood, with a Dirichlet prior of some multiple of the mean length."""
        return [self._likelihood(multiple) for multiple in (0.25, 1, 4)]

    def lsa(self) -> list[Score]:
        svd = TruncatedSVD(DIMENSIONS, random_state=0)
        documents = svd.fit_transform(self._tf_idf.transform(self._counts))
        directions = np.ascontiguousarray(svd.components_.T)
        return [by_cosine(lambda query: self._weighted(query) @ directions, documents)]

    def plsa(self) -> list[Score]:
        """NMF under Kullback-Leibler loss has PLSA's objective. As in the papers, topics smooth the unigram model."""
        nmf = NMF(TOPICS, init="nndsvda", solver="mu", beta_loss="kullback-leibler", max_iter=50, tol=0, random_state=0)
        mixtures = normalize(nmf.fit_transform(self._counts) * nmf.components_.sum(axis=1), "l1")
        topics = normalize(nmf.components_, "l1")
        return [self._likelihood(1, lambda words, rows: mixtures[rows] @ topics[:, words], share) for share in _SHARES]

    def translation(self, pairs: Sequence[tuple[str, int]]) -> list[Score]:
        """IBM Model 1, from the words of a relevant document's first field to the query's."""
        bitext = [AlignedSent(self._words(query), self._words(self._titles[row])) for query, row in pairs]
        columns = self._vectoriser.vocabulary_
        table = sparse.dok_array((len(columns), len(columns)), dtype=np.float32)
        for word, sources in IBMModel1(bitext, 5).translation_table.items():
            for source in sources.keys() & columns.keys():
                table[columns[word], columns[source]] = sources[source]
        titles, table = normalize(self._vectoriser.transform(self._titles), "l1"), table.tocsr()
        return [self._likelihood(1, lambda w, rows: (titles[rows] @ table[w].T).toarray(), share) for share in _SHARES]

    def auto_encoder(self) -> list[Score]:
        """The DSSM's layers and their mirror image, trained to restore each document's commoner words."""
        kept = np.argsort(-self._background)[:_AUTO_ENCODED_WORDS]
        documents = self._tf_idf.transform(self._counts)[:, kept]
        torch.manual_seed(0)
        encoder, decoder = _layers(len(kept), 300, 300, DIMENSIONS), _layers(DIMENSIONS, 300, 300, len(kept))
        optimiser, random = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()]), np.random.default_rng(0)

        def dense(matrix: Any) -> torch.Tensor:
            return torch.from_numpy(normalize(matrix).toarray()).float()

        for _ in range(1000):
            batch = dense(documents[random.integers(documents.shape[0], size=128)])
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(decoder(torch.tanh(encoder(batch))), batch))
            optimiser.step()

        def encode(matrix: Any) -> NDArray[Any]:
            return torch.tanh(encoder(dense(matrix))).detach().numpy()

        codes = np.concatenate([encode(documents[at : at + 1024]) for at in range(0, documents.shape[0], 1024)])
        return [by_cosine(lambda query: encode(self._weighted(query)[:, kept]), codes)]

    def _weighted(self, query: str) -> Any:
        return self._tf_idf.transform(self._vectoriser.transform([query]))

    def _likelihood(self, multiple: float, extra: _Extra | None = None, share: float = 0) -> Score:
        prior = multiple * self._lengths.mean()

        def score(query: str, rows: Rows) -> NDArray[Any]:
            words = self._vectoriser.transform([query]).indices
            counts = self._counts[rows][:, words].toarray()
            chances = (counts + prior * self._background[words]) / (self._lengths[rows] + prior)
            if extra:
                chances = (1 - share) * chances + share * extra(words, rows)
            return np.asarray(np.log(chances).sum(axis=1) / max(len(words), 1))

        return score


def _layers(first: int, second: int, third: int, last: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(first, second), nn.Tanh(), nn.Linear(second, third), nn.Tanh(), nn.Linear(third, last)
    )
