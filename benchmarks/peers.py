"""What a team might pick instead: each one's gain on the same hits of a real node, and the time that it adds.

python benchmarks/peers.py DATASET [MODEL...] [--only NAME...] [--split dev] [--checkpoint DIR]
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from costs.encoding import minilm_query_seconds
from costs.timing import Searches, interleaved
from dssm_encoder.scoring.rule import DEFAULT_WINDOW
from dssm_plugin import LocalNode
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.data.judgments import relevant_documents
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.deployment.target import Target
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery
from dssm_reranker.query.template import PLACEHOLDER, QueryTemplate
from harness import INDEX, SWITCHED_OFF, Application, dssm, force_merge, go_live
from lambdamart import LambdaMart
from linear_mix import linear_mix
from reordering import CROSS_ENCODER_QUERIES, Score, Searched, Split, best_mix, gain_cell

_TRAINING_DEPTH = 50
_WARM_UP = 10_000


class Result(NamedTuple):
    before: PerQuery
    after: PerQuery
    milliseconds: float


@dataclass(frozen=True)
class Comparison:
    """Measures each peer on one dataset."""

    node: LocalNode
    dataset: Dataset
    searched: Searched

    def signals_boosting(self) -> Result:
        """No test query is in training, so only the documents' popularity has a say."""
        times_relevant = Counter(id for query in self.searched.data.train for id in relevant_documents([query]))
        popularity = np.log1p([times_relevant[id] for id in self.searched.data.documents])
        by_a_number = {"function_score": {"field_value_factor": {"field": "_seq_no", "modifier": "log2p"}}}
        return self._mixed([lambda _, rows: popularity[rows]], self._rescoring_milliseconds(by_a_number))

    def linear_mix(self) -> Result:
        """Its time is the engine's for one match of each of the dataset's fields over the window."""
        test = self.searched.test
        scores = test.scores(linear_mix(self.searched.documents, self._train))
        milliseconds = self._matching_milliseconds(self.dataset.fields)
        return Result(test.bm25()[PRIMARY], test.metrics(scores, 1)[PRIMARY], milliseconds)

    def lambdamart(self) -> Result:
        """Its time is the engine's for one match of each field over the window, and LightGBM's for the trees."""
        data, test = self.searched.data, self.searched.test
        all_sources = dict(self.dataset.documents())
        sources = {id: all_sources[id] for id in data.documents}
        fields = list(dict.fromkeys([*self.dataset.fields, *next(iter(sources.values()))]))
        model = LambdaMart(sources, fields, self._train, self.searched.dev)

        tables = model.features(test)
        start = time.perf_counter()
        scores = [model.trees.predict(table, num_threads=1) if len(table) else np.zeros(0) for table in tables]
        for_trees = 1000 * (time.perf_counter() - start) / len(tables)
        milliseconds = for_trees + self._matching_milliseconds(fields)
        return Result(test.bm25()[PRIMARY], test.metrics(scores, 0, alone=True)[PRIMARY], milliseconds)

    def minilm(self, checkpoint: Path | None) -> Result:
        """Its time is for encoding the query alone."""
        seconds = minilm_query_seconds(self.searched.queries)
        return self._mixed(self.searched.minilm(checkpoint), 1000 * seconds)

    def cross_encoder(self, queries: Sequence[int]) -> Result:
        dev, test = map(Split.sample, (self.searched.dev, self.searched.test), queries)
        mix = best_mix(self.searched.cross_encoder(), dev)
        start = time.perf_counter()
        scores = test.scores(mix.score)
        milliseconds = 1000 * (time.perf_counter() - start) / len(scores)
        return Result(test.bm25()[PRIMARY], test.metrics(scores, mix.weight)[PRIMARY], milliseconds)

    def served(self, model: Path) -> Result:
        """The model is live on the node."""
        go_live(self.node.url, INDEX, model)
        force_merge(self._cluster, INDEX)
        application = Application(self.node.port, INDEX, self.dataset)
        milliseconds = self._added_milliseconds(replace(self._plain, more=SWITCHED_OFF), self._plain)
        before, after = application.ndcg_of_each(self.searched.test.queries)
        dssm(self.node.url, "remove", "--all", "--index", INDEX)
        return Result(before, after, milliseconds)

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster.connect(self.node.url)

    @cached_property
    def _train(self) -> Split:
        data = self.searched.data
        runner = QueryRunner(self._cluster, Target.to_read(self._cluster, INDEX), self.dataset.template)
        hits = runner.rank([query.text for query in data.train], None, _TRAINING_DEPTH)
        known_hits = [[hit for hit in found if hit.id in data.documents] for found in hits]
        return Split(data.train, known_hits, list(data.documents))

    @property
    def _plain(self) -> Searches:
        return Searches(self.node.port, INDEX, self.dataset.template)

    def _mixed(self, variants: Sequence[Score], milliseconds: float) -> Result:
        test = self.searched.test
        mix = best_mix(variants, self.searched.dev)
        return Result(test.bm25()[PRIMARY], test.metrics(test.scores(mix.score), mix.weight)[PRIMARY], milliseconds)

    def _matching_milliseconds(self, fields: Sequence[str]) -> float:
        matches = [{"match": {field: {"query": PLACEHOLDER, "lenient": True}}} for field in fields]
        return self._rescoring_milliseconds({"bool": {"should": matches}})

    def _rescoring_milliseconds(self, query: Json) -> float:
        rescore = {"window_size": DEFAULT_WINDOW, "query": {"rescore_query": query}}
        template = QueryTemplate({**self.dataset.template.body, "rescore": rescore})
        return self._added_milliseconds(self._plain, replace(self._plain, template=template))

    def _added_milliseconds(self, plain: Searches, reranked: Searches) -> float:
        """At the median. The first pass warms up, with other queries than are timed."""
        sides = {"plain": plain.one_by_one(), "reranked": reranked.one_by_one()}
        interleaved(sides, [query.text for query in self.searched.data.train[:_WARM_UP]])
        times = interleaved(sides, [query.text for query in self.searched.test.queries])
        return float(np.median(times["reranked"]) - np.median(times["plain"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("models", nargs="*", type=Path, help="Folders that dssm train wrote for this dataset.")
    parser.add_argument("--only", nargs="+", help="Names from the first column.")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--checkpoint", type=Path, help="Keeps MiniLM's vectors.")
    parser.add_argument(
        "--cross-encoder-queries", nargs=2, type=int, default=CROSS_ENCODER_QUERIES, help="Of dev, and of test."
    )
    options = parser.parse_args()
    with LocalNode(heap="2g") as node:
        searched = Searched.on(Cluster.connect(node.url), options.dataset, options.split)
        comparison = Comparison(node, options.dataset, searched)
        peers: dict[str, Callable[[], Result]] = {
            "signals boosting": comparison.signals_boosting,
            "linear mix": comparison.linear_mix,
            "LambdaMART": comparison.lambdamart,
            "MiniLM": partial(comparison.minilm, options.checkpoint),
            "cross-encoder": partial(comparison.cross_encoder, options.cross_encoder_queries),
        }
        peers |= {str(model): partial(comparison.served, model) for model in options.models}
        print(f"| {options.dataset.folder.name} | BM25 | nDCG@10 | gain | added time |\n{'| --- ' * 5}|")
        for name, measure in peers.items():
            if not options.only or name in options.only:
                before, after, milliseconds = measure()
                cells = [f"{before.mean():.4f}", f"{after.mean():.4f}", gain_cell(before, after)]
                print(f"| {name} | {' | '.join(cells)} | {milliseconds:,.2f} ms |", flush=True)


if __name__ == "__main__":
    main()
