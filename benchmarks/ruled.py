"""What the benchmarks of rules share: an index with generated marks, the rules that use them, and later searches."""

import csv
import gzip
import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.multi_search import multi_search
from dssm_reranker.demo.dataset import Dataset, index_documents
from dssm_reranker.query.template import QueryTemplate
from harness import force_merge
from real_traffic import open_without_judgments

Rule = Callable[[Json], Json]
_HALF, _QUARTER = {"term": {"half": True}}, {"term": {"quarter": True}}
_MARKS = {"half": "boolean", "quarter": "boolean", "markup": "float", "appeal": "rank_feature", "sku": "text"}
_BATCH = 100


def _scored(*functions: Json, **options: object) -> Rule:
    return lambda text: {"function_score": {"query": text, "functions": list(functions), **options}}


def _beside(clause: Json) -> Rule:
    return lambda text: {"bool": {"must": text, "should": clause}}


RULES: dict[str, Rule] = {
    "no rule": lambda text: text,
    "x1.01 on half": _scored({"filter": _HALF, "weight": 1.01}),
    "x1.2 on a quarter": _scored({"filter": _QUARTER, "weight": 1.2}),
    "log2p of a margin": _scored({"field_value_factor": {"field": "markup", "modifier": "log2p"}}),
    "x2 on a quarter": _scored({"filter": _QUARTER, "weight": 2}),
    "x0.2 on a quarter": _scored({"filter": _QUARTER, "weight": 0.2}),
    "should, +2 on a quarter": _beside({"constant_score": {"filter": _QUARTER, "boost": 2}}),
    "should, +15 on a quarter": _beside({"constant_score": {"filter": _QUARTER, "boost": 15}}),
    "sum, +0.2 of a margin": _scored({"field_value_factor": {"field": "markup", "factor": 0.2}}, boost_mode="sum"),
    "rank_feature, up to +10": _beside({"rank_feature": {"field": "appeal", "boost": 10}}),
}
DOUBLED_QUARTERS = {
    (low, low + 7): _scored({"filter": {"range": {"markup": {"gte": low, "lt": low + 7}}}, "weight": 2})
    for low in range(2, 30, 7)
}
"""Four more quarters, by their margins, which between them hold each product once."""
BY_VOTES = _scored({"field_value_factor": {"field": "votes", "modifier": "sqrt", "missing": 1}})


@dataclass(frozen=True)
class Marked:
    """A dataset in an index. A product's variants have the same marks, and each product a generated SKU."""

    cluster: Cluster
    dataset: Dataset
    index: str
    sources: dict[str, Json]

    @classmethod
    def load(cls, cluster: Cluster, folder: Path, index: str) -> "Marked":
        dataset = open_without_judgments(folder)
        sources = {id: source | _marks(source.get("product", id)) for id, source in dataset.documents()}
        if not cluster.find(index, "_settings"):
            cluster.request("PUT", index, body=dataset.index_body)
            cluster.request("PUT", index, "_mapping", body={"properties": {k: {"type": v} for k, v in _MARKS.items()}})
            index_documents(cluster, index, sources.items())
            force_merge(cluster, index)
        return cls(cluster, dataset, index, sources)

    @property
    def log(self) -> Path | None:
        log = self.dataset.folder / "log.tsv.gz"
        return log if log.exists() else None

    @property
    def id_field(self) -> str | None:
        return self.dataset.template.body.get("collapse", {}).get("field")  # type: ignore[no-any-return]

    def search(self, rule: Rule) -> Json:
        """The dataset's text clause, which also looks in the SKU, under one rule and with any collapse."""
        body = self.dataset.template.body
        match = body["query"].get("function_score", body)["query"]["multi_match"]
        return {**body, "query": rule({"multi_match": match | {"fields": [*match["fields"], "sku"]}})}

    def key(self, id: str) -> str:
        """A document as the log or the judgments name it."""
        return str(self.sources[id].get(self.id_field or "", id))

    def rank(self, rule: Rule, texts: Sequence[str], depth: int, **options: object) -> dict[str, list[str]]:
        """The ids that the node serves. `options` go into `ext.dssm`."""
        template = QueryTemplate(self.search(rule))
        more = {"size": depth, "_source": False, "track_total_hits": False, "ext": {"dssm": options}}
        found = []
        for start in range(0, len(texts), _BATCH):
            bodies = [template.fill(text) | more for text in texts[start : start + _BATCH]]
            found += [answer["hits"]["hits"] for answer in multi_search(self.cluster, self.index, bodies)]
        return {text: [hit["_id"] for hit in hits] for text, hits in zip(texts, found, strict=True)}

    def later_searches(self) -> tuple[Counter[str], dict[str, Counter[str]]]:
        """How often each query is searched for after training, and how often each document is the wanted one."""
        folder = self.dataset.folder
        [file] = [one for name in ("wanted", "later", "test") if (one := folder / f"{name}.tsv.gz").exists()]
        wanted: dict[str, Counter[str]] = defaultdict(Counter)
        for row in rows(file):
            wanted[row["query"]][row["doc_id"]] += int(row.get("searches") or float(row.get("grade", 1)) > 0)
        return Counter({text: counts.total() if self.log else 1 for text, counts in wanted.items()}), wanted

    def write_search(self, rule: Rule, path: Path) -> Path:
        path.write_text(json.dumps(self.search(rule)))
        return path


def rows(file: Path) -> Iterator[dict[str, str]]:
    with gzip.open(file, "rt", encoding="utf-8", newline="") as lines:
        yield from csv.DictReader(lines, delimiter="\t")


def _marks(product: str) -> Json:
    generator = random.Random(product)
    markup = round(generator.uniform(2, 30), 2)
    sku = f"{generator.choice(['DV', 'BR', 'MX'])}-{generator.randrange(10**7):07}"
    return {
        "half": generator.random() < 0.5,
        "quarter": generator.random() < 0.25,
        "markup": markup,
        "appeal": markup,
        "sku": sku,
    }
