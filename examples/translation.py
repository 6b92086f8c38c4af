"""Puts two languages in one space, and reranks candidate translations for expected BLEU (Gao et al., 2014)."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sacrebleu.metrics.bleu import BLEU
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor

from common import Array, command_line, matching_loss, print_scores, read_split
from dssm_encoder.training import TextTower

CANDIDATES = 10
SHARPNESS = 20
"""Scales the sum of a candidate's two cosines into its logit."""
SHARES = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class Split:
    sources: list[str]
    references: list[str]
    candidates: list[list[str]]

    def pick(self, scores: Array) -> list[str]:
        """Each source's candidate with the highest score."""
        return [candidates[best] for candidates, best in zip(self.candidates, scores.argmax(axis=1), strict=True)]

    def bleu(self, scores: Array) -> float:
        return float(BLEU(force=True).corpus_score(self.pick(scores), [self.references]).score)

    def cosines(self, compare: Callable[[list[str], list[str]], Array]) -> Array:
        """Compare each source with its own candidates. Returns [sources, candidates]."""
        return np.array([compare([one], texts)[0] for one, texts in zip(self.sources, self.candidates, strict=True)])

    def sentence_bleu(self) -> Array:
        """Each candidate's own BLEU, from 0 to 1. Returns [sources, candidates]."""
        metric = BLEU(effective_order=True)
        lists = zip(self.candidates, self.references, strict=True)
        scores = [[metric.sentence_score(text, [right]).score for text in texts] for texts, right in lists]
        return np.asarray(np.array(scores) / 100)


def damaged(sentence: str, other_words: list[str], generator: random.Random) -> str:
    """Overwrite one to four spans, each a sixth of the sentence, with spans of other sentences. The length stays."""
    words = sentence.split()
    size = min(max(len(words) // 6, 1), len(words))
    for _ in range(generator.randint(1, 4)):
        start = generator.randint(0, len(words) - size)
        taken = generator.randint(0, len(other_words) - size)
        words[start : start + size] = other_words[taken : taken + size]
    return " ".join(words)


def read(folder: Path, split: str, language: str) -> Split:
    rows = read_split(folder, split, [language, "en"])
    references = [row["en"] for row in rows]
    words = " ".join(references).split()
    generator = random.Random(0)
    candidates = [[damaged(sentence, words, generator) for _ in range(CANDIDATES)] for sentence in references]
    return Split([row[language] for row in rows], references, candidates)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--language", default="fr", help="The column to translate into English.")
    options = parser.parse_args()
    train, dev, scored = (read(options.folder, split, options.language) for split in ("train", "dev", options.split))
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), strip_accents="unicode", sublinear_tf=True)
    trigrams.fit(train.sources + train.references)
    tower = TextTower(train.sources + train.references)

    def matching(batch: Array) -> Tensor:
        return matching_loss(tower(train.sources[at] for at in batch), tower(train.references[at] for at in batch))

    def expected_bleu(batch: Array) -> Tensor:
        sources = tower(train.sources[at] for at in batch)
        candidates = tower(text for at in batch for text in train.candidates[at]).view(len(batch), CANDIDATES, -1)
        cosines = (candidates * sources[:, None]).sum(dim=2)
        chances = torch.softmax(SHARPNESS * (cosines + trigrams_of_candidates[batch]), dim=1)
        return -(chances * bleu_of_candidates[batch]).sum()

    def by_trigrams(sources: list[str], texts: list[str]) -> Array:
        return np.asarray((trigrams.transform(sources) @ trigrams.transform(texts).T).toarray())

    def by_dssm(sources: list[str], texts: list[str]) -> Array:
        return tower.encode(sources) @ tower.encode(texts).T

    def features(split: Split) -> Array:
        """Returns [sources, 2, candidates]."""
        return np.stack([split.cosines(by_trigrams), split.cosines(by_dssm)], axis=1)

    def rerank() -> Array:
        """Score by a log-linear model of both cosines. Its weights are fitted on dev, which the tower hasn't met."""
        of_dev = features(dev)
        weights = max(([1 - share, share] for share in SHARES), key=lambda weights: dev.bleu(weights @ of_dev))
        return np.asarray(weights @ features(scored))

    bleu_of_candidates = torch.from_numpy(train.sentence_bleu())
    trigrams_of_candidates = torch.from_numpy(train.cosines(by_trigrams))
    tower.fit(matching, len(train.sources), epochs=30)
    cosines = {"shared trigrams": by_trigrams(scored.sources, scored.references)}
    cosines["DSSM"] = by_dssm(scored.sources, scored.references)
    cosines["both"] = cosines["shared trigrams"] + cosines["DSSM"]
    accuracies = {name: np.mean(of.argmax(axis=1) == np.arange(len(of))) for name, of in cosines.items()}
    print_scores(f"Accuracy in finding a sentence's translation, among {len(scored.sources):,}", accuracies)

    scores = {"no reranking": np.zeros((len(scored.sources), CANDIDATES))}
    scores["by shared trigrams"] = scored.cosines(by_trigrams)
    scores["with the DSSM"] = rerank()
    tower.fit(expected_bleu, len(train.sources), epochs=5)
    scores["with the DSSM, trained for expected BLEU"] = final = rerank()
    scores["the best candidate"] = scored.sentence_bleu()
    title = f"BLEU of one of {CANDIDATES} candidates, which are generated by damaging the right translation"
    print_scores(title, {system: scored.bleu(of) for system, of in scores.items()}, digits=1)
    for source, candidates, picked in zip(scored.sources[:3], scored.candidates, scored.pick(final), strict=False):
        print(f"{source}\n  first:  {candidates[0]}\n  picked: {picked}")


if __name__ == "__main__":
    main()
