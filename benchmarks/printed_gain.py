"""Whether the gain that `retrain` prints is the one that a node then serves, under each rule.

python benchmarks/printed_gain.py FOLDER [--rules NAME...] [--url URL]

FOLDER has a log, whose last two days `retrain` isn't given. The served gain is in mean reciprocal rank, over every
click of those, and corrected for position. The last columns are MRR@5 of the wanted document, over later searches.
"""

import argparse
import contextlib
import csv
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
from dssm_reranker.deployment import store
from harness import command, dssm
from ruled import BY_VOTES, RULES, Marked, Rule, rows

_RULES = RULES | {"sqrt of votes": BY_VOTES}
_DEPTH = 50
_HELD_BACK = timedelta(days=2)
Clicks = Mapping[tuple[str, str], float]


def retrain(marked: Marked, url: str, rule: Rule, log: Path, folder: Path) -> Json:
    marked.write_search(rule, folder / "query.json")
    keys = {"index": marked.index, "fields": marked.dataset.fields, "logs": [str(log)]}
    keys |= {"id_field": marked.id_field} if marked.id_field else {}
    (folder / "dssm.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    printed = subprocess.run(command(url, "retrain"), cwd=folder, capture_output=True, check=False).stdout
    return dict(json.loads(printed))


def split(log: Path, earlier: Path) -> list[dict[str, str]]:
    """Writes all but the last days, and returns those."""
    events = list(rows(log))
    start = datetime.fromisoformat(events[-1]["timestamp"]) - _HELD_BACK
    with earlier.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, events[0], delimiter="\t")
        writer.writeheader()
        writer.writerows(event for event in events if datetime.fromisoformat(event["timestamp"]) <= start)
    return [event for event in events if datetime.fromisoformat(event["timestamp"]) > start]


def corrected(events: Sequence[Mapping[str, str]], worths: Sequence[float]) -> Clicks:
    weights: dict[tuple[str, str], float] = Counter()  # type: ignore[assignment]
    for event in events:
        if event.get("clicked", "1") == "1":
            weights[event["query"], event["doc_id"]] += worths[min(int(event.get("position", 1)), len(worths)) - 1]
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
        log = Path(stack.enter_context(tempfile.TemporaryDirectory()), "log.tsv")
        held_back = split(marked.log, log)
        _, wanted = marked.later_searches()
        later = {(query, key): count for query, counts in wanted.items() for key, count in counts.items()}
        heading("rule", "printed (95% interval)", "served", "later: the search alone", "later: served")
        for name in options.rules:
            rule = _RULES[name]
            dssm(url, "remove", "--all", "--index", marked.index)
            result = retrain(marked, url, rule, log, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            if not result.get("promoted"):
                row(name, f"refused: {result.get('reason') or result}", "", "", "")
                continue
            gain = result["latest"]["gain"]
            calibration = store.read_all(Cluster.connect(url))[marked.index].deployment.training.calibration
            assert calibration
            clicks = corrected(held_back, calibration.worths)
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
