"""Matches a question with the path of relations that leads from its topic to its answer (Yih et al., 2015)."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from common import Array, Row, command_line, print_scores, read_split, train_dssm

COLUMNS = ["question_id", "question", "topic", "relation_path", "answers_reached"]
PLACEHOLDER = "xxx"
TRAINING_GAMMA = 15
"""What training on pairs multiplies a cosine by, to make a logit."""
K1 = 1.2
B = 0.75


@dataclass(frozen=True)
class Question:
    text: str
    pattern: str
    """The text with a placeholder for its topic."""
    paths: list[str]
    """The right paths: those that reach the most answers."""


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def mask_topic(question: str, topic: str) -> str:
    """Put the placeholder for the longest run of the question's words that are all in the topic's name."""
    asked = words(question)
    in_topic = "".join("T" if word in words(topic) else "-" for word in asked)
    run = max(re.finditer("T+", in_topic), key=lambda match: len(match[0]), default=None)
    if run:
        asked[run.start() : run.end()] = [PLACEHOLDER]
    return " ".join(asked)


def path_text(path: str) -> str:
    return " ".join(words(path))


def read_questions(folder: Path, split: str) -> list[Question]:
    rows_by_id: dict[str, list[Row]] = defaultdict(list)
    for row in read_split(folder, split, COLUMNS):
        if not row["answers_reached"].isdecimal():
            sys.exit(f"answers_reached must be a whole number, and is {row['answers_reached']!r} in {split}.")
        rows_by_id[row["question_id"]].append(row)
    questions = []
    for rows in rows_by_id.values():
        most = max(int(row["answers_reached"]) for row in rows)
        paths = [row["relation_path"] for row in rows if int(row["answers_reached"]) == most]
        text = rows[0]["question"]
        questions.append(Question(text, mask_topic(text, rows[0]["topic"]), paths))
    return questions


def bm25(queries: Sequence[str], documents: Sequence[str]) -> Array:
    """Score every document for every query. Returns [queries, documents]."""
    vectoriser = CountVectorizer(analyzer=words)
    counts = vectoriser.fit_transform(documents).toarray()
    having = (counts > 0).sum(axis=0)
    idf = np.log(1 + (len(documents) - having + 0.5) / (having + 0.5))
    lengths = counts.sum(axis=1, keepdims=True)
    weights = idf * counts / (counts + K1 * (1 - B + B * lengths / lengths.mean()))
    return np.asarray(vectoriser.transform(queries) @ weights.T)


def main() -> None:
    options = command_line(__doc__).parse_args()
    train = read_questions(options.folder, "train")
    scored = read_questions(options.folder, options.split)
    patterns = [question.pattern for question in scored]

    # There is no knowledge base to ask for a topic's own paths, so every path of training is a candidate.
    frequencies = Counter(path for question in train for path in question.paths)
    paths = [path for path, _ in frequencies.most_common()]
    texts = [path_text(path) for path in paths]
    log_frequencies = np.log([frequencies[path] for path in paths])
    past_questions = [" ".join(question.pattern for question in train if path in question.paths) for path in paths]

    pairs = [(question.pattern, path_text(path)) for question in train for path in question.paths]
    encoder = train_dssm(pairs, architecture="cdssm", epochs=30)
    cosines = encoder.encode_queries(patterns) @ encoder.encode_documents(texts).T
    scores = {
        "the most frequent path": np.tile(log_frequencies, (len(scored), 1)),
        "BM25 on a path's words": bm25(patterns, texts),
        "BM25 on a path's training questions": bm25(patterns, past_questions),
        "C-DSSM": cosines,
        # A loss over a batch's paths learns how much likelier than usual a path is, so the usual is added back.
        "C-DSSM and the path's frequency": TRAINING_GAMMA * cosines + log_frequencies,
    }

    def accuracy(of_paths: Array) -> float:
        chosen = of_paths.argmax(axis=1)
        return float(np.mean([paths[at] in question.paths for at, question in zip(chosen, scored, strict=True)]))

    title = f"Accuracy on {len(scored):,} questions, among {len(paths):,} paths"
    print_scores(title, {system: accuracy(of_paths) for system, of_paths in scores.items()})
    for question, of_paths in zip(scored[:5], scores["C-DSSM and the path's frequency"], strict=False):
        path = paths[of_paths.argmax()]
        verdict = "right" if path in question.paths else f"wrong, for {question.paths[0]}"
        print(f"{question.text} ({question.pattern})\n  {path}: {verdict}")


if __name__ == "__main__":
    main()
