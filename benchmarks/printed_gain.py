"""Whether the gain that `retrain` prints is the one that a node then serves, under each rule.

python benchmarks/printed_gain.py FOLDER [--rules NAME...] [--url URL]

FOLDER has a log. The served gain is in mean reciprocal rank, over every click of the log's last week, and corrected
for position as the printed one is. The last columns are MRR@5 of the wanted document, over later searches.
"""

import argparse
import contextlib
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from costs.bench import heading, row
from dssm_plugin import LocalNode
from dssm_reranker.cluster.connection import Cluster, Json
from harness import command, dssm
from ruled import BY_VOTES, RULES, Marked, Rule, rows

_RULES = RULES | {"sqrt of votes": BY_VOTES}
_DEPTH = 50
_MOST_CORRECTION = 10
Clicks = Mapping[tuple[str, str], float]


def retrain(marked: Marked, url: str, rule: Rule, folder: Path) -> Json:
    assert marked.log
    marked.write_search(rule, folder / "query.json")
    keys = {"index": marked.index, "fields": marked.dataset.fields, "logs": [str(marked.log.resolve())]}
    keys |= {"id_field": marked.id_field} if marked.id_field else {}
    (folder / "dssm.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    printed = subprocess.run(command(url, "retrain"), cwd=folder, capture_output=True, check=False).stdout
    return dict(json.loads(printed))


def last_week(log: Path, propensities: Sequence[float]) -> Clicks:
    clicks = [row for row in rows(log) if row.get("clicked", "1") == "1"]
    start = datetime.fromisoformat(clicks[-1]["timestamp"]) - timedelta(weeks=1)
    weights: dict[tuple[str, str], float] = Counter()  # type: ignore[assignment]
    for click in clicks:
        if datetime.fromisoformat(click["timestamp"]) > start:
            position = min(int(click.get("position", 1)), len(propensities))
            weights[click["query"], click["doc_id"]] += min(1 / propensities[position - 1], _MOST_CORRECTION)
    return weights


def reciprocal_rank(marked: Marked, rule: Rule, clicks: Clicks, depth: int, **options: object) -> float:
    found = marked.rank(rule, sorted({query for query, _ in clicks}), depth, **options)
    keys = {text: [marked.key(id) for id in ids] for text, ids in found.items()}
    scores = [weight / (keys[query].index(key) + 1) for (query, key), weight in clicks.items() if key in keys[query]]
    return sum(scores) / sum(clicks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rules", nargs="+", choices=_RULES, default=list(RULES))
    parser.add_argument("--url", help="A node with the plugin, in place of a new one.")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        url = options.url or stack.enter_context(LocalNode(heap="2g")).url
        marked = Marked.load(Cluster.connect(url), options.folder, f"retrained-{options.folder.name}")
        assert marked.log
        _, wanted = marked.later_searches()
        later = {(query, key): count for query, counts in wanted.items() for key, count in counts.items()}
        heading("rule", "printed (95% interval)", "served", "later: the search alone", "later: served")
        for name in options.rules:
            rule = _RULES[name]
            dssm(url, "remove", "--all", "--index", marked.index)
            result = retrain(marked, url, rule, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            if not result.get("promoted"):
                row(name, f"refused: {result.get('reason') or result}", "", "", "")
                continue
            gain = result["latest"]["gain"]
            clicks = last_week(marked.log, result["judged"]["bias"]["propensities"])
            before, after = (reciprocal_rank(marked, rule, clicks, _DEPTH, enabled=on) for on in (False, True))
            of_later = [f"{reciprocal_rank(marked, rule, later, 5, enabled=on):.3f}" for on in (False, True)]
            row(
                name,
                f"{gain['mean']:+.3f} ({gain['low']:+.3f} to {gain['high']:+.3f})",
                f"{after - before:+.3f}",
                *of_later,
            )


if __name__ == "__main__":
    main()
