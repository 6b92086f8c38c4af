"""One model's nDCG@10 through the plugin, the library and the gateway; and how often a rescue finds a misspelt title.

python benchmarks/modes.py DATASET MODEL [--knn-zip FILE] [--split dev]
"""

import argparse
import random
import re
import string
from collections.abc import Sequence
from pathlib import Path

from opensearchpy import OpenSearch

from dssm_plugin import LocalNode
from dssm_reranker import wrap
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.demo.dataset import Dataset
from dssm_reranker.evaluation.metrics import PRIMARY, Scorer
from harness import INDEX, dssm, force_merge, gateway, go_live

_TITLES = 1000
_TRIES = 20


def top_ten(client: OpenSearch, dataset: Dataset, queries: Sequence[str]) -> list[list[str]]:
    answers = (client.search(index=INDEX, body=dataset.template.fill(words)) for words in queries)
    return [[hit["_id"] for hit in answer["hits"]["hits"]] for answer in answers]


def prepare_read_only(url: str, dataset: Dataset, model: Path) -> None:
    """Reranks an index that takes no writes. Exits if that changes anything about it."""
    cluster = Cluster.connect(url)
    dataset.load(cluster, INDEX)
    cluster.request("PUT", INDEX, "_block", "write")
    before = cluster.request("GET", INDEX)
    dssm(url, "deploy", model, "--index", INDEX)
    dssm(url, "enable", "--index", INDEX)
    if cluster.request("GET", INDEX) != before:
        raise SystemExit("The index has changed.")


def prepare(url: str, dataset: Dataset, model: Path) -> None:
    cluster = Cluster.connect(url)
    dataset.load(cluster, INDEX)
    go_live(url, INDEX, model)
    force_merge(cluster, INDEX)


def typo(word: str, rng: random.Random) -> str:
    """One letter left out, added, replaced, or swapped with the next."""
    at, letter = rng.randrange(len(word)), rng.choice(string.ascii_lowercase)
    before, own, after = word[:at], word[at], word[at + 1 :]
    return before + rng.choice([after, letter + own + after, letter + after, after[:1] + own + after[1:]])


def misspelt_titles(plain: OpenSearch, dataset: Dataset, seed: int) -> list[tuple[str, set[str]]]:
    """Each with the documents that have that title. Every word that BM25 would find gets one typo that it doesn't."""
    rng, by_title = random.Random(seed), dict[str, set[str]]()
    for id, source in dataset.documents():
        by_title.setdefault(str(source[dataset.fields[0]]).lower(), set()).add(id)

    def finds_nothing(words: str) -> bool:
        return not top_ten(plain, dataset, [words])[0]

    def spoil(word: str) -> str:
        return next(filter(finds_nothing, (word, *(typo(word, rng) for _ in range(_TRIES)))), word)

    titles = rng.sample(sorted(by_title), min(_TITLES, len(by_title)))
    spoilt = {title: re.sub(r"\w+", lambda word: spoil(word[0]), title) for title in titles}
    return [(words, by_title[title]) for title, words in spoilt.items() if words != title and finds_nothing(words)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset.open)
    parser.add_argument("model", type=Path)
    parser.add_argument("--knn-zip", type=Path, help="The k-NN plugin, to rescue through that too.")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="Also chooses the titles and typos.")
    options = parser.parse_args()
    dataset, queries = options.dataset, read_judgments(options.dataset.judgments(options.split))

    def report(name: str, client: OpenSearch) -> None:
        rankings = top_ten(client, dataset, [query.text for query in queries])
        print(f"| {name} | {Scorer(queries, [PRIMARY]).per_query(rankings)[PRIMARY].mean():.4f} |", flush=True)

    with LocalNode() as node:
        prepare_read_only(node.url, dataset, options.model)
        report("plugin, on a write-blocked index", OpenSearch(node.url))
    with LocalNode() as node:
        prepare(node.url, dataset, options.model)
        report("plugin, backfilled", OpenSearch(node.url))
    with LocalNode(plugin=False, other_plugins=[options.knn_zip] if options.knn_zip else []) as node:
        prepare_read_only(node.url, dataset, options.model)
        plain = OpenSearch(node.url)
        report("BM25", plain)
        report("library", wrap(plain))
        with gateway(node.url) as port:
            report("gateway", OpenSearch(f"http://127.0.0.1:{port}"))
        titles = misspelt_titles(plain, dataset, seed=int(options.split == "test"))
        dssm(node.url, "enable", "--index", INDEX, "--rescue")
        for how in ("--no-knn", "--knn") if options.knn_zip else ("--no-knn",):
            dssm(node.url, "deploy", options.model, "--index", INDEX, how)
            dssm(node.url, "backfill", "--index", INDEX)
            found = top_ten(wrap(plain), dataset, [words for words, _ in titles])
            share = sum(bool(meant & {*ids}) for (_, meant), ids in zip(titles, found, strict=True)) / len(titles)
            print(f"| rescue, {how} | {share:.1%} of {len(titles):,} titles, such as {titles[0][0]!r} |", flush=True)


if __name__ == "__main__":
    main()
