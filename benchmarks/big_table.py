"""What a click table of 10 million pairs costs a node, and what arriving deltas do. Run it with nothing else running.

python benchmarks/big_table.py DATASET [--pairs 10000000] [--searches 2000] [--seconds 30]

The dataset gives the documents, the search, and the words of the generated queries. The clicks are generated.
"""

import argparse
import itertools
import multiprocessing
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from costs.bench import heading, row
from costs.timing import Prepare, Searches, interleaved
from dssm_encoder.clicks.building import ALL_DOCUMENTS, part_of
from dssm_encoder.clicks.hashes import query_hash
from dssm_encoder.clicks.part import Pairs, Part
from dssm_encoder.clicks.similar import MAX_QUERIES, LoggedQuery
from dssm_encoder.clicks.table import Keying, Speeds
from dssm_encoder.scoring.rule import ScoringRule
from dssm_encoder.scoring.signals import SIGNALS
from dssm_encoder.text.alphabet import current_alphabet
from dssm_encoder.text.field_text import field_texts
from dssm_plugin import LocalNode
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.demo.dataset import Dataset, index_documents
from dssm_reranker.deployment import registry, store
from dssm_reranker.deployment.table_version import TablePart, TableVersion, version_id
from dssm_reranker.deployment.target import Target
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.life_cycle import enable
from dssm_reranker.operations.rollout import roll_out
from harness import force_merge

PER_ROW = 10
SMALL_QUERIES = 1000
DELTA_QUERIES = 500
MAX_DELTAS = 5


def key_of(number: int) -> str:
    return f"sku-{number:07}"


@dataclass(frozen=True)
class Clicks:
    """Makes parts, in which the first rows are those of `texts`, and the first keys are in the index."""

    texts: Sequence[str]
    indexed: int

    def part(self, rows: int, documents: int, *, seed: int = 0, is_delta: bool = False) -> Part:
        rng, alphabet = np.random.default_rng(seed), current_alphabet()
        lenders = [LoggedQuery(query_hash(text, alphabet), alphabet.words(text)) for text in self.texts[:rows]]
        hashes = rng.integers(-(2**63), 2**63, rows)
        hashes[: len(lenders)] = [lender.hash for lender in lenders]
        firsts = rng.integers(documents, size=rows)
        firsts[: len(lenders)] %= min(self.indexed, documents)
        chosen = (firsts[:, None] + np.arange(PER_ROW)).ravel() % documents

        def counts(size: int) -> np.ndarray:
            return np.outer(rng.uniform(10, 50, size), [1, 0.1, 0.01]).astype(np.float32)

        pairs = Pairs(hashes.repeat(PER_ROW), chosen.astype(np.uint32), counts(len(chosen)))
        each = counts(documents)
        everyone = np.zeros(documents + 1, np.int64)
        popular = Pairs(everyone, np.arange(documents + 1, dtype=np.uint32), np.vstack([each, each.sum(axis=0)]))
        return part_of([*map(key_of, range(documents)), ALL_DOCUMENTS], pairs, popular, lenders, is_delta=is_delta)


def publish(url: str, index: str, content: bytes, *, is_delta: bool = False) -> float:
    """Takes the steps of a refresh. Returns the seconds that the node took to load the part."""
    cluster, part = Cluster.connect(url), Part(content)
    saved = Target.find(cluster, index).require()
    deployment = saved.deployment
    parts = (*(deployment.tables[-1].parts[:MAX_DELTAS] if is_delta else ()), TablePart.of(part))
    version = TableVersion(id=version_id(Keying(), Speeds(), parts), keying=Keying(), parts=parts, pairs=part.pairs)
    saved = store.write_record(cluster, deployment.but(uploading_clicks=[parts[-1].id]), saved)
    registry.upload_part(cluster, part)
    start = time.monotonic()
    saved = roll_out(cluster, deployment.but(next_table=version), saved, sets_clicks=True)
    nodes.wait_until_loaded(cluster, version.id, "clicks")
    seconds = time.monotonic() - start
    roll_out(cluster, saved.deployment.with_table(version), saved, sets_clicks=True)
    registry.sweep(cluster)
    return seconds


def generate_texts(titles: Sequence[str]) -> list[str]:
    """Different queries of two or three words, which are as frequent as in the titles."""
    rng = random.Random(0)
    words = [word for title in titles for word in current_alphabet().words(title)]
    texts: dict[str, None] = {}
    while len(texts) < MAX_QUERIES:
        texts[" ".join(rng.sample(words, rng.choice([2, 3])))] = None
    return list(texts)


def write_model(documents: Sequence[Sequence[str]], dataset: Dataset, out: Path) -> Path:
    """Untrained towers cost as much as any. Every signal counts."""
    # Here, so that the process that publishes does not import torch.
    from dssm_encoder.training.export import export
    from dssm_encoder.training.recipes import RECIPES
    from dssm_encoder.training.trainer import untrained

    towers = untrained(RECIPES["bag"], documents[:1000], seed=0)
    rule = ScoringRule.model_validate(dict.fromkeys(SIGNALS, 0.3))
    return export(towers, out, fields=dataset.fields, weight=1, neutral=0, rule=rule).path


def live_bytes(node: LocalNode, cluster: Cluster) -> int:
    """Of the heap, after a full collection."""
    [described] = cluster.request("GET", "_nodes", "process")["nodes"].values()
    command = [str(node.distribution.jdk() / "bin/jcmd"), str(described["process"]["id"]), "GC.class_histogram"]
    return int(subprocess.check_output(command).split()[-1])


def search_during(job: Future[float] | None, seconds: float, side: Prepare, texts: Iterator[str]) -> list[float]:
    """Searches for at least so long, and until any job has succeeded. Returns milliseconds."""
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end or (job and not job.done()):
        call = side(next(texts))
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
    if job:
        job.result()
    return times


def compare(name: str, measured: Sequence[float], baseline: Sequence[float]) -> None:
    medians, means = ([statistic(times) for times in (measured, baseline)] for statistic in (np.median, np.mean))
    ratios = (f"{first / second:.3f}" for first, second in (medians, means))
    row(name, f"{len(measured):,}", *(f"{median:.2f} ms" for median in medians), *ratios, f"{max(measured):.0f} ms")


def in_turns(
    watcher: Executor, node: LocalNode, clicks: Clicks, side: Prepare, texts: Iterator[str], options: argparse.Namespace
) -> tuple[list[float], list[float]]:
    """Times the searches of seconds in which a delta arrives, and of those between them."""

    def next_delta(seed: int) -> Future[float]:
        delta = clicks.part(DELTA_QUERIES, DELTA_QUERIES * PER_ROW, seed=seed, is_delta=True)
        return watcher.submit(publish, node.url, "big", delta.content, is_delta=True)

    for seed in range(MAX_DELTAS):
        search_during(next_delta(seed), 0, side, texts)
    with_delta, without = [], []
    for seed in range(MAX_DELTAS, MAX_DELTAS + options.seconds // 2):
        with_delta += search_during(next_delta(seed), 1, side, texts)
        without += search_during(None, 1, side, texts)
    return with_delta, without


def measure(node: LocalNode, dataset: Dataset, folder: Path, options: argparse.Namespace) -> None:
    cluster = Cluster.connect(node.url)
    sources = [source for _, source in dataset.documents()]
    documents = [field_texts(source, dataset.fields) for source in sources]
    model = write_model(documents, dataset, folder / "model")
    clicks = Clicks(generate_texts([texts[0] for texts in documents]), len(sources))
    sides = {}
    for index in ("small", "big"):
        cluster.request("PUT", index, body=dataset.index_body)
        index_documents(cluster, index, ((key_of(number), source) for number, source in enumerate(sources)))
        force_merge(cluster, index)
        deploy(cluster, model, index)
        enable(cluster, index)
        publish(node.url, index, clicks.part(SMALL_QUERIES, len(sources)).content)
        sides[index] = Searches(node.port, index, dataset.template).one_by_one()

    seen = list(itertools.islice(itertools.cycle(clicks.texts[:SMALL_QUERIES]), options.searches))
    unseen = [text[:3] + text[4:] for text in seen]
    mixed = itertools.cycle(itertools.chain(*zip(seen, unseen, strict=True)))
    base = clicks.part(options.pairs // PER_ROW, options.pairs // 10)
    interleaved(sides, seen + unseen)
    before = live_bytes(node, cluster)

    # A process of its own, as a watcher is, so that it holds no lock that the timed client needs.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as watcher:
        loading = watcher.submit(publish, node.url, "big", base.content)
        while_loading = search_during(loading, 0, sides["big"], mixed)
        heap = live_bytes(node, cluster) - before
        print(f"{base.pairs:,} pairs, with {MAX_QUERIES:,} indexed queries, are {len(base.content) / 1e6:.0f} MB.")
        print(f"They take {heap / 1e6:.0f} MB of heap, and the node loaded them in {loading.result():.1f} s.")

        heading("searches", "count", "median", "against", "ratio of medians", "of means", "slowest")
        timed = {"seen": interleaved(sides, seen), "unseen": interleaved(sides, unseen)}
        for name, times in timed.items():
            compare(f"{name}, against a small table", list(times["big"]), list(times["small"]))
        after_loading = [one for times in timed.values() for one in times["big"]]
        compare("while it is uploaded and loaded, against afterwards", while_loading, after_loading)

        compare("with a delta a second, against none", *in_turns(watcher, node, clicks, sides["big"], mixed, options))
        with_deltas = interleaved(sides, seen[::2] + unseen[::2])
        compare(
            f"with {MAX_DELTAS} deltas, against a small table", list(with_deltas["big"]), list(with_deltas["small"])
        )
    print(f"\nSearches that were not reranked: {nodes.activity(nodes.node_stats(cluster)).skipped or 'none'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("--pairs", type=int, default=10_000_000, help="It has a tenth as many documents.")
    parser.add_argument("--searches", type=int, default=2000, help="Timed, for each side of a row.")
    parser.add_argument("--seconds", type=int, default=30, help="Of turns with a delta, and without.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, LocalNode(heap="2g") as node:
        measure(node, options.dataset, Path(folder), options)


if __name__ == "__main__":
    main()
