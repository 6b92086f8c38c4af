"""Finds a query's intent, by a DSSM and by deep convex networks (Tur et al., 2012; Deng et al., 2012)."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_union
from sklearn.preprocessing import OneHotEncoder

from common import Array, command_line, print_scores, read_split, train_dssm

HIDDEN_UNITS = 3000
HIDDEN_RIDGE = 100
KERNEL_RIDGE = 0.1
KERNEL_GAMMA = 0.25

Module = Callable[[Any, Array, np.random.Generator], Array]
"""Takes the inputs of all queries, and the targets of the first, which it learns from. Returns the outputs of all."""


def with_left_out(outputs: Array, targets: Array, leverages: Array) -> Array:
    """Give each training query the output that it would get unseen. The next module would trust a perfect one."""
    errors = targets - outputs[: len(targets)]
    return np.vstack([targets - errors / (1 - leverages[:, None]), outputs[len(targets) :]])


def random_module(inputs: Any, targets: Array, generator: np.random.Generator) -> Array:
    """A fixed random hidden layer, and an output layer that is solved in closed form."""
    hidden = np.tanh(inputs @ generator.standard_normal((inputs.shape[1], HIDDEN_UNITS), np.float32) / 2)
    known = hidden[: len(targets)]
    gram = known.T @ known + HIDDEN_RIDGE * np.eye(HIDDEN_UNITS, dtype=np.float32)
    solver = known @ linalg.inv(gram)
    return with_left_out(hidden @ (solver.T @ targets), targets, (solver * known).sum(axis=1))


def kernel_module(inputs: Any, targets: Array, _: np.random.Generator) -> Array:
    """Ridge regression with a Gaussian kernel, which stands for endlessly many hidden units."""
    known = len(targets)
    kernel = rbf_kernel(inputs, inputs[:known], gamma=KERNEL_GAMMA)
    inverse = linalg.inv(kernel[:known] + KERNEL_RIDGE * np.eye(known, dtype=np.float32))
    return with_left_out(kernel @ (inverse @ targets), targets, 1 - KERNEL_RIDGE * inverse.diagonal())


def deep_convex_network(module: Module, depth: int, features: Any, labels: Array) -> list[Array]:
    """Stack modules that each read the features and all outputs below. Returns each one's intent for every query."""
    one_hot = OneHotEncoder(sparse_output=False, dtype=np.float32)
    targets = one_hot.fit_transform(labels[:, None])
    generator = np.random.default_rng(0)
    outputs: list[Array] = []
    for _ in range(depth):
        inputs = sparse.hstack([features, *outputs], format="csr")
        outputs.append(module(inputs, targets, generator))
    return [one_hot.categories_[0][output.argmax(axis=1)] for output in outputs]


def dssm(texts: list[str], labels: Array) -> Array:
    """Match each query with the names of the intents."""
    intents = np.unique(labels)
    names = {intent: intent.replace("_", " ") for intent in intents}
    encoder = train_dssm(zip(texts, map(names.__getitem__, labels), strict=False), epochs=20)
    cosines = encoder.encode_queries(texts) @ encoder.encode_documents(list(names.values())).T
    return np.asarray(intents[cosines.argmax(axis=1)])


def main() -> None:
    options = command_line(__doc__).parse_args()
    rows = read_split(options.folder, "train", ["text", "intent"])
    random.Random(0).shuffle(rows)
    train = slice(len(rows) * 9 // 10)
    dev = slice(train.stop, len(rows))
    scored = dev if options.split == "dev" else slice(len(rows), None)
    if options.split == "test":
        rows += read_split(options.folder, "test", ["text", "intent"])
    texts = [row["text"] for row in rows]
    intents = np.array([row["intent"] for row in rows])

    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True, dtype=np.float32)
    features = make_union(words, trigrams).fit(texts[train]).transform(texts)
    regressions = [LogisticRegression(C=c, max_iter=300).fit(features[train], intents[train]) for c in (3, 10, 30)]
    stack = deep_convex_network(random_module, 6, features, intents[train])
    kernel_stack = deep_convex_network(kernel_module, 3, features, intents[train])
    variants = {
        "logistic regression": [regression.predict(features) for regression in regressions],
        "DSSM": [dssm(texts, intents[train])],
        "deep convex network": stack,
        "deep convex network, Gaussian kernel": kernel_stack,
    }

    def accuracy(guesses: Array, part: slice = scored) -> float:
        return float(np.mean(guesses[part] == intents[part]))

    chosen = {name: max(tried, key=lambda guesses: accuracy(guesses, dev)) for name, tried in variants.items()}
    print_scores(f"Accuracy on {len(texts[scored]):,} queries", {name: accuracy(chosen[name]) for name in chosen})
    for name, modules in (("random", stack), ("kernel", kernel_stack)):
        print(f"After each {name} module:", *(f"{accuracy(guesses):.3f}" for guesses in modules))
    for position in random.Random(0).choices(range(len(rows))[scored], k=5):
        print(f"\n{texts[position]}\n  DSSM: {chosen['DSSM'][position]}; right: {intents[position]}")


if __name__ == "__main__":
    main()
