"""The node, models, documents and queries that the parts share."""

import functools
import json
import random
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

from costs.every_signal import write_with_every_signal
from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.demo.dataset import SPLITS, Dataset
from dssm_reranker.operations.backfill import backfill
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.life_cycle import enable
from harness import dssm, force_merge, train

BULK = 1000
WRITERS = 2


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def spread(values: Iterable[float]) -> str:
    """The median of some runs, with the lowest and the highest."""
    ordered = sorted(values)
    return f"{median(ordered):.2f} ({ordered[0]:.2f} to {ordered[-1]:.2f})"


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


@dataclass(frozen=True)
class Bench:
    node: LocalNode
    dataset: Dataset
    folder: Path
    sizes: Sequence[int]
    main_size: int
    searches: int
    runs: int

    @functools.cached_property
    def cluster(self) -> Cluster:
        return Cluster.connect(self.node.url)

    @functools.cached_property
    def originals(self) -> list[Json]:
        return [source for _, source in self.dataset.documents()]

    @functools.cached_property
    def queries(self) -> tuple[list[str], list[str]]:
        """Those that warm up, and those that are timed. None is in both, or twice in one."""
        texts = sorted({query.text for split in SPLITS for query in read_judgments(self.dataset.judgments(split))})
        random.Random(0).shuffle(texts)
        timed = min(self.searches, len(texts) // 2)
        return texts[timed:], texts[:timed]

    @property
    def queries_by_run(self) -> list[list[str]]:
        """The timed queries, dealt out among the runs."""
        timed = self.queries[1]
        size = len(timed) // self.runs
        return [timed[run * size : (run + 1) * size] for run in range(self.runs)]

    def documents(self, size: int) -> Iterator[Json]:
        """The dataset's own; then generated ones, which take each field from another of those."""
        rng, fields = random.Random(0), sorted({field for source in self.originals for field in source})
        yield from self.originals[: size or None]
        for _ in range(size - len(self.originals)):
            yield {field: rng.choice(self.originals).get(field) for field in fields}

    def bulks(self, size: int, *, with_skus: bool = False) -> Iterator[bytes]:
        sources = (one | {"sku": f"{n:07}"} if with_skus else one for n, one in enumerate(self.documents(size)))
        lines = (f'{{"index":{{"_id":"{n}"}}}}\n{json.dumps(one)}\n' for n, one in enumerate(sources))
        while body := "".join(islice(lines, BULK)):
            yield body.encode()

    def model(self, architecture: str = "bag") -> Path:
        """The default model is trained in full, and has every signal. Brief training gives the others their cost."""
        if not (out := self.folder / architecture).exists():
            if architecture == "bag":
                self.cluster.delete("training")
                self.dataset.load(self.cluster, "training")
                training = train(self.node.url, "training", self.dataset, self.folder / "trained")
                print(f"Training took {training.seconds:.0f} s, and chose a window of {training.result['window']}.")
                write_with_every_signal(self.folder / "trained", self.dataset, out)
            else:
                pairs = (f"{json.dumps({'query': text, 'document': text})}\n" for text in self.queries[0][:500])
                (file := self.folder / "pairs.jsonl").write_text("".join(pairs))
                fields = self.dataset.fields[0]
                dssm(None, "train", "--pairs", file, "--fields", fields, "--arch", architecture, "--out", out)
        return out

    def create(self, name: str, model: Path | None = None, cluster: Cluster | None = None) -> None:
        """With a `model`, its writes store vectors."""
        cluster = cluster or self.cluster
        cluster.delete(name)
        cluster.request("PUT", name, body=self.dataset.index_body)
        if model:
            deploy(cluster, model, name)
            backfill(cluster, name)

    def clone(self, original: str, name: str) -> None:
        """The copy has the same segments."""
        self.cluster.delete(name)
        self.cluster.request("PUT", original, "_block", "write")
        writable = {"index.blocks.write": None, "index.number_of_replicas": 0}
        self.cluster.request("POST", original, "_clone", name, body={"settings": writable})
        self.cluster.request("GET", "_cluster", "health", name, wait_for_status="green")

    def write(self, index: str, bulks: Sequence[bytes], cluster: Cluster | None = None) -> None:
        def send(body: bytes) -> None:
            if (cluster or self.cluster).request("POST", index, "_bulk", body=body, filter_path="errors")["errors"]:
                raise SystemExit(f"A bulk request to {index} failed.")

        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(send, bulks))

    def index(self, size: int, architecture: str | None) -> str:
        """In one segment, where BM25 is fastest. With no architecture, it has nothing of ours."""
        name = f"{architecture or 'plain'}-{size}"
        if not self.cluster.find("_alias", f"ready-{name}"):
            self.create(name, self.model(architecture) if architecture else None)
            self.fill(name, size)
            self.cluster.request("PUT", name, "_alias", f"ready-{name}")
        if architecture:
            enable(self.cluster, name)
        return name

    def fill(self, index: str, size: int, cluster: Cluster | None = None, *, with_skus: bool = False) -> None:
        bulks = self.bulks(size, with_skus=with_skus)
        while some := list(islice(bulks, 50)):
            self.write(index, some, cluster)
        force_merge(cluster or self.cluster, index)
