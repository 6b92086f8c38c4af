"""Learns word vectors from pairs of a context and the word in its middle (Song et al., 2014)."""

import gzip
import itertools
import json
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from common import Array, command_line, print_scores, train_dssm

VOCABULARY = 8000
MOST_PAIRS = 400_000
CHOICES = 100
UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
"""Japanese and Chinese have no spaces, so each of their characters counts as a word."""
WORD = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
# Each pair makes an analogy with each other pair of its row. Spelling gives none of them away.
RELATIONS = [
    "he she, his her, man woman, men women, boy girl, father mother, son daughter, brother sister, husband wife",
    "is was, has had, goes went, takes took, finds found, makes made, can could, are were",
]


def read_texts(folder: Path) -> list[list[str]]:
    """The words of each text field of each document."""
    path = folder / "corpus.jsonl.gz"
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            documents = [json.loads(line) for line in file if line.strip()]
    except (OSError, EOFError, ValueError) as error:
        sys.exit(f"Can't read {path} as gzipped lines of JSON: {error}")
    texts = [text for document in documents for name, text in document.items() if name != "_id"]
    return [WORD.findall(text.lower()) for text in dict.fromkeys(text for text in texts if isinstance(text, str))]


def context_pairs(texts: list[list[str]], vocabulary: set[str]) -> Iterator[tuple[str, str]]:
    """Pair the two words on each side with the word between them."""
    for words in texts:
        for at in range(2, len(words) - 2):
            if words[at] in vocabulary:
                yield " ".join(words[at - 2 : at] + words[at + 1 : at + 3]), words[at]


def positive_pmi(counts: Any) -> Any:
    """How much more often than by chance each word is near each other, as a logarithm, and no less than 0."""
    rows, columns = counts.nonzero()
    smoothed = counts.sum(axis=0).A1 ** 0.75
    expected = counts.sum(axis=1).A1[rows] * smoothed[columns] / smoothed.sum()
    weights = counts.astype(float)
    weights[rows, columns] = np.maximum(np.log(counts[rows, columns].A1 / expected), 0)
    return weights


def nearest(vectors: Array, target: Array, given: list[int], size: int) -> list[int]:
    """The words that are nearest to a vector, apart from those that it was made from."""
    return [at for at in np.argsort(-vectors @ target)[: size + len(given)] if at not in given][:size]


def main() -> None:
    options = command_line(__doc__).parse_args()
    texts = read_texts(options.folder)
    random.Random(0).shuffle(texts)
    tenth = len(texts) // 10
    held_out = texts[:tenth] if options.split == "test" else texts[tenth : 2 * tenth]
    frequencies = Counter(word for text in texts[2 * tenth :] for word in text)
    words = [word for word, count in frequencies.most_common(VOCABULARY) if count >= 5]
    numbers = {word: at for at, word in enumerate(words)}
    train = list(itertools.islice(context_pairs(texts[2 * tenth :], set(words)), MOST_PAIRS))
    scored = list(context_pairs(held_out, set(words)))
    if len(scored) < CHOICES:
        sys.exit(f"The corpus is too small: a tenth of it must have {CHOICES} words with two more on each side.")

    # With letter trigrams as the input, a word's neighbours would be the words that are spelt like it.
    encoder = train_dssm(train, architecture="dssm", input="words", epochs=4)
    by_dssm = encoder.encode_documents(words)
    counter = CountVectorizer(analyzer=str.split, vocabulary=words)
    pmi = positive_pmi(counter.transform(word for _, word in train).T @ counter.transform(near for near, _ in train))
    by_counts = normalize(TruncatedSVD(min(128, len(words)), random_state=0).fit_transform(pmi))
    vectors = {"counts": by_counts, "DSSM": by_dssm}

    found: dict[str, list[float]] = {"counts": [], "DSSM": []}
    random.Random(0).shuffle(scored)
    for start in range(0, len(scored) - CHOICES + 1, CHOICES):
        contexts = [context for context, _ in scored[start : start + CHOICES]]
        middles = np.array([numbers[word] for _, word in scored[start : start + CHOICES]])
        scores = {
            "counts": (counter.transform(contexts) @ pmi[middles].T).toarray(),
            "DSSM": encoder.encode_queries(contexts) @ by_dssm[middles].T,
        }
        for system, of_words in scores.items():
            found[system].append(np.mean(middles[of_words.argmax(axis=1)] == middles))
    title = f"Accuracy in finding a context's word among {CHOICES}, for {len(found['DSSM']) * CHOICES:,} contexts"
    print_scores(title, {system: np.mean(shares) for system, shares in found.items()})

    def solve(system: str, first: int, second: int, third: int) -> int:
        of_words = vectors[system]
        return nearest(of_words, of_words[third] - of_words[first] + of_words[second], [first, second, third], 1)[0]

    questions = [f"{a} {b}".split() for row in RELATIONS for a, b in itertools.permutations(row.split(", "), 2)]
    analogies = [[numbers[word] for word in question] for question in questions if set(question) <= numbers.keys()]
    if analogies:
        solved = {name: np.mean([solve(name, *given) == answer for *given, answer in analogies]) for name in vectors}
        print_scores(f"Accuracy on {len(analogies)} analogies", solved)
    for *given, _ in analogies[:: len(analogies) // 4 + 1]:
        print("{} is to {} as {} is to {}".format(*(words[at] for at in [*given, solve("DSSM", *given)])))
    for at in np.unique(np.geomspace(len(words) // 50 + 1, len(words) // 2, 6, dtype=int)):
        print(f"{words[at]}:", *(words[near] for near in nearest(by_dssm, by_dssm[at], [at], 6)))


if __name__ == "__main__":
    main()
