"""The DSSM papers' comparison: each model reorders a real node's top 100, alone and mixed with BM25.

python benchmarks/papers.py DATASET... [--only NAME...] [--split dev] [--checkpoint DIR]
"""

import argparse
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from baselines import Baselines
from dssm_encoder.training.loop import Loop
from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.evaluation.metrics import PRIMARY
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.fitting import fit
from reordering import CROSS_ENCODER_QUERIES, METRICS, Score, Searched, Split, best_mix, gain_cell

TOWERS = {
    "dssm, words": TrainingConfig("dssm", "words"),
    "dssm, random projections": TrainingConfig("dssm", "projection"),
    "dssm": TrainingConfig("dssm"),
    "cdssm": TrainingConfig("cdssm"),
    "lstm": TrainingConfig("lstm"),
    "bag": TrainingConfig("bag"),
    "bag, Bayes risk": TrainingConfig("bag", loss="bayes-risk"),
}


def row(name: str, variants: Sequence[Score], dev: Split, test: Split) -> str:
    """Dev chooses a variant to stand alone, and one to mix, with its weight. A cell is the difference from BM25."""
    if name == "cross-encoder":
        dev, test = map(Split.sample, (dev, test), CROSS_ENCODER_QUERIES)
    alone = max(variants, key=lambda variant: dev.metrics(dev.scores(variant), 0, alone=True)[PRIMARY].mean())
    mix = best_mix(variants, dev)
    bm25 = test.bm25()
    cells = []
    for metrics in (test.metrics(test.scores(alone), 0, alone=True), test.metrics(test.scores(mix.score), mix.weight)):
        cells += [gain_cell(bm25[metric], metrics[metric]) for metric in METRICS]
    return f"| {name} | {' | '.join(cells)} |"


def bm25_row(test: Split) -> str:
    bm25 = test.bm25()
    cells = [gain_cell(0 * bm25[metric], bm25[metric]).removeprefix("+") for metric in METRICS]
    return f"| BM25 | {' | '.join(2 * cells)} |"


def models(searched: Searched, checkpoint: Path | None) -> dict[str, Callable[[], list[Score]]]:
    data = searched.data
    positions = {id: at for at, id in enumerate(data.documents)}
    baselines = Baselines(searched.documents, [query.text for query in data.train])
    pairs = [(example.query, row) for example in data.examples(data.train, positions) for row in example.grades]

    def tower(config: TrainingConfig) -> list[Score]:
        towers = fit(data, searched.fields, config, None, Loop(), searched.trial).towers
        of_queries = towers.query.encode(towers.query_bags(searched.queries))
        return searched.from_vectors(of_queries, towers.document.encode(towers.document_bags(searched.documents)))

    return {
        "unigram language model": baselines.unigram,
        "LSA": baselines.lsa,
        "PLSA": baselines.plsa,
        "auto-encoder": baselines.auto_encoder,
        "word translation model": partial(baselines.translation, pairs),
        "bilingual topic model": partial(baselines.bilingual_topics, pairs),
        "phrase translation model": partial(baselines.phrase_translation, pairs),
        **{name: partial(tower, config) for name, config in TOWERS.items()},
        "MiniLM": partial(searched.minilm, checkpoint),
        "cross-encoder": searched.cross_encoder,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Dataset.open)
    parser.add_argument("--only", nargs="+", help="Names from the first column.")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--checkpoint", type=Path, help="Keeps MiniLM's vectors.")
    options = parser.parse_args()
    with LocalNode(plugin=False) as node:
        cluster = Cluster.connect(node.url)
        found = [Searched.on(cluster, dataset, options.split) for dataset in options.datasets]
    for dataset, searched in zip(options.datasets, found, strict=True):
        columns = [f"{how}, {metric}" for how, metric in itertools.product(("alone", "mixed"), METRICS)]
        print(f"\n| {dataset.folder.name} | {' | '.join(columns)} |\n{'| --- ' * 7}|")
        print(bm25_row(searched.test))
        for name, build in models(searched, options.checkpoint).items():
            if not options.only or name in options.only:
                print(row(name, build(), searched.dev, searched.test), flush=True)


if __name__ == "__main__":
    main()
