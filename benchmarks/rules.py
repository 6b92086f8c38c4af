"""How much of the model's gain a team's rules leave, and whether they keep their force.

python benchmarks/rules.py DATASET [--out MODEL] [--unsold DATASET...] [--url URL]

The model is trained with no rule. Each row is what a node with the plugin then serves for later searches.
"""

import argparse
import contextlib
import random
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from costs.bench import heading, row
from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster
from harness import dssm
from ruled import DOUBLED_QUARTERS, RULES, Marked, rows

_SIDES: dict[str, dict[str, bool]] = {"BM25": {"enabled": False}, "reranked": {}, "expanded": {"expand": True}}
_KNOWN_ITEMS = 1000
_NO_RULE = RULES["no rule"]


def train(marked: Marked, url: str, scratch: Path, out: Path) -> None:
    dataset = marked.dataset
    labels: list[object] = ["--judgments", dataset.judgments("train"), "--dev", dataset.judgments("dev")]
    if marked.log:
        labels = ["--judgments", scratch / "judgments.tsv"]
        key = ["--id-field", marked.id_field] if marked.id_field else []
        dssm(url, "clicks", marked.log, "--index", marked.index, "--out", labels[1], *key)
    search = marked.write_search(_NO_RULE, scratch / "query.json")
    fields = ",".join(dataset.fields)
    trained = dssm(url, "train", "--index", marked.index, "--query", search, "--fields", fields, *labels, "--out", out)
    print(f"Trained in {trained.seconds:.0f} s: weight {trained.result['weight']}, {trained.result['signals']}")


def under_each_rule(marked: Marked) -> None:
    searches, wanted = marked.later_searches()
    heading("rule", *(f"wanted first: {side}" for side in _SIDES), *(f"quarter first: {side}" for side in _SIDES))
    with_no_rule: dict[str, float] = {}
    for name, rule in RULES.items():
        kept, quarter = [], []
        for side, options in _SIDES.items():
            first = {text: ids[0] for text, ids in marked.rank(rule, list(searches), 1, **options).items() if ids}
            right = sum(wanted[text][marked.key(id)] for text, id in first.items()) / searches.total()
            kept.append(f"{right / with_no_rule[side]:.1%}" if side in with_no_rule else f"{right:.3f}")
            with_no_rule.setdefault(side, right)
            of_quarter = sum(searches[text] for text, id in first.items() if marked.sources[id]["quarter"])
            quarter.append(f"{of_quarter / sum(searches[text] for text in first):.1%}")
        row(name, *kept, *quarter)


def each_quarter_doubled(marked: Marked) -> None:
    """A few busy queries decide the figure for one quarter, by whether their favourites happen to be in it."""
    searches, _ = marked.later_searches()
    heading("x2 on margins of", *(f"those first: {side}" for side in _SIDES))
    for (low, high), rule in DOUBLED_QUARTERS.items():
        shares = []
        for options in _SIDES.values():
            first = {text: ids[0] for text, ids in marked.rank(rule, list(searches), 1, **options).items() if ids}
            boosted = sum(searches[text] for text, id in first.items() if low <= marked.sources[id]["markup"] < high)
            shares.append(f"{boosted / sum(searches[text] for text in first):.1%}")
        row(f"{low} to {high}", *shares)


def known_items(marked: Marked) -> None:
    """Of titles and SKUs that only one product has, and that no training query was."""
    learnt = {row["query"].lower() for row in rows(marked.log or marked.dataset.judgments("train"))}
    products = {marked.key(id): source for id, source in marked.sources.items()}
    heading("first for its own", "queries", *_SIDES)
    for field in ("title", "sku"):
        counts = Counter(str(source[field]).lower() for source in products.values())
        keys = {str(source[field]): key for key, source in products.items()}
        unique = [text for text in keys if counts[text.lower()] == 1 and text.lower() not in learnt]
        texts = random.Random(0).sample(unique, min(_KNOWN_ITEMS, len(unique)))
        found = (marked.rank(_NO_RULE, texts, 1, **options) for options in _SIDES.values())
        row(field, len(texts), *(f"{_share_first(marked, rankings, keys):.1%}" for rankings in found))


def _share_first(marked: Marked, rankings: Mapping[str, Sequence[str]], keys: Mapping[str, str]) -> float:
    return sum(bool(ids) and marked.key(ids[0]) == keys[text] for text, ids in rankings.items()) / len(rankings)


def unsold(marked: Marked, others: Sequence[Path]) -> None:
    """Other datasets' real queries stand for things that the index doesn't have."""
    heading("queries of", "that find nothing", "and get results when expanded")
    for other in others:
        texts = sorted({row["query"] for split in ("dev", "test") for row in rows(other / f"{split}.tsv.gz")})
        empty = [text for text, ids in marked.rank(_NO_RULE, texts, 1, enabled=False).items() if not ids]
        expanded = marked.rank(_NO_RULE, empty, 1, expand=True).values()
        row(other.name, len(empty), f"{sum(map(bool, expanded)) / max(len(empty), 1):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, help="Keeps the model there, or uses the one that is there.")
    parser.add_argument("--unsold", type=Path, nargs="*", default=[])
    parser.add_argument("--url", help="A node with the plugin, in place of a new one.")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        url = options.url or stack.enter_context(LocalNode(heap="2g")).url
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        marked = Marked.load(Cluster.connect(url), options.folder, f"ruled-{options.folder.name}")
        model = options.out or scratch / "model"
        if not model.exists():
            train(marked, url, scratch, model)
        deployed = dssm(url, "deploy", model, "--index", marked.index).result
        dssm(url, "enable", "--index", marked.index, "--model", deployed["model"])
        under_each_rule(marked)
        each_quarter_doubled(marked)
        known_items(marked)
        unsold(marked, options.unsold)


if __name__ == "__main__":
    main()
