"""The models that the DSSM papers compare with. Each scores a query against some documents, given by position."""

from collections.abc import Callable, Sequence
from functools import partial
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

from bilingual_topics import BilingualTopics
from dssm_encoder.text.alphabet import current_alphabet
from phrase_table import PhraseTable, spans
from reordering import Rows, Score, by_cosine

_Extra = Callable[[Rows, Rows], NDArray[Any]]
"""(words, documents) -> P(word | document), [documents, words]."""

DIMENSIONS = 128
TOPICS = 100
_SHARES = (0.1, 0.3, 0.6)
_AUTO_ENCODED_WORDS = 10_000
_ALIGNMENT_ITERATIONS = 5


class Baselines:
    """Each method gives a model's variants, for dev to choose among. Words are split as the towers split them."""

    def __init__(self, documents: Sequence[Sequence[str]], queries: Sequence[str]) -> None:
        texts, self._words = [" ".join(document) for document in documents], current_alphabet().words
        self._vectoriser = CountVectorizer(analyzer=self._words, dtype=np.float32).fit([*texts, *queries])
        self._counts, self._titles = self._vectoriser.transform(texts), [document[0] for document in documents]
        totals = np.asarray(self._counts.sum(axis=0))[0] + 0.5
        self._background, self._lengths = totals / totals.sum(), np.asarray(self._counts.sum(axis=1))
        self._mean_length = self._lengths.mean()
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
        columns = self._vectoriser.vocabulary_
        table = sparse.dok_array((len(columns), len(columns)), dtype=np.float32)
        for word, sources in IBMModel1(self._bitext(pairs), _ALIGNMENT_ITERATIONS).translation_table.items():
            for source in sources.keys() & columns.keys():
                table[columns[word], columns[source]] = sources[source]
        titles, table = normalize(self._vectoriser.transform(self._titles), "l1"), table.tocsr()
        return [self._likelihood(1, lambda w, rows: (titles[rows] @ table[w].T).toarray(), share) for share in _SHARES]

    def bilingual_topics(self, pairs: Sequence[tuple[str, int]]) -> list[Score]:
        """A title's topics give the chances of a query's words, which smooth the unigram model."""
        titles = self._vectoriser.transform(self._titles)
        queries = self._vectoriser.transform(query for query, _ in pairs)
        topics = BilingualTopics.fit(queries, titles[[row for _, row in pairs]], TOPICS)
        mixes = topics.fold_in(titles)

        def from_topics(words: Rows, rows: Rows) -> NDArray[Any]:
            return np.asarray(mixes[rows] @ topics.of_queries[:, words])

        return [self._likelihood(1, from_topics, share) for share in _SHARES]

    def phrase_translation(self, pairs: Sequence[tuple[str, int]]) -> list[Score]:
        """The chance of the query's likeliest cut into phrases. The unigram model smooths each phrase's chance."""
        bitext = self._bitext(pairs)
        IBMModel1(bitext, _ALIGNMENT_ITERATIONS)  # It aligns the words in place.
        table = PhraseTable(bitext, [self._words(title) for title in self._titles])
        columns = self._vectoriser.vocabulary_

        def score(share: float, query: str, rows: Rows) -> NDArray[Any]:
            words = tuple(word for word in self._words(query) if word in columns)
            of_words = self._unigram_chances(np.array([columns[word] for word in words], np.int64), rows, 1)
            best_up_to = np.full((len(words) + 1, len(rows)), -np.inf)
            best_up_to[0] = 0
            for start, end in spans(len(words)):
                untranslated = of_words[:, start:end].prod(axis=1, dtype=np.float64)
                chance = (1 - share) ** (end - start) * untranslated + share * table.chance(words[start:end], rows)
                best_up_to[end] = np.maximum(best_up_to[end], best_up_to[start] + np.log(chance))
            return np.asarray(best_up_to[-1] / max(len(words), 1))

        return [partial(score, share) for share in _SHARES]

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

    def _bitext(self, pairs: Sequence[tuple[str, int]]) -> list[AlignedSent]:
        return [AlignedSent(self._words(query), self._words(self._titles[row])) for query, row in pairs]

    def _unigram_chances(self, words: Rows, rows: Rows, multiple: float) -> NDArray[Any]:
        """P(word | document), [documents, words]."""
        prior = multiple * self._mean_length
        counts = self._counts[rows][:, words].toarray()
        return np.asarray((counts + prior * self._background[words]) / (self._lengths[rows] + prior))

    def _likelihood(self, multiple: float, extra: _Extra | None = None, share: float = 0) -> Score:
        def score(query: str, rows: Rows) -> NDArray[Any]:
            words = self._vectoriser.transform([query]).indices
            chances = self._unigram_chances(words, rows, multiple)
            if extra:
                chances = (1 - share) * chances + share * extra(words, rows)
            return np.asarray(np.log(chances).sum(axis=1) / max(len(words), 1))

        return score


def _layers(first: int, second: int, third: int, last: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(first, second), nn.Tanh(), nn.Linear(second, third), nn.Tanh(), nn.Linear(third, last)
    )
