"""Two clones of one index, which take turns to be the reranked one.

Clones of the same files differ in speed by up to 8% on one node. Swapping their roles cancels that.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from costs.bench import Bench, spread
from costs.timing import Searches, interleaved, saturated
from dssm_reranker.operations.deploy import deploy
from dssm_reranker.operations.life_cycle import enable
from dssm_reranker.operations.removal import remove_all

_NAMES = ("twin-a", "twin-b")
_ALIAS = "reranked"

Sides = Callable[[Searches, Searches], tuple[Searches, Searches]]
"""From the search of the plain twin and of the reranked one, the two that are compared."""


@dataclass(frozen=True)
class Twins:
    bench: Bench

    def compare(self, sides: Sides, *, with_throughput: bool = False) -> list[str]:
        """The first side's median. Then, as ratios, the second's median, 99th percentile and searches a second."""
        warming, _ = self.bench.queries
        runs = self.bench.queries_by_run
        saturated(self._pair(sides, 0), warming[: len(runs[0])])
        times = np.array([[self._times(sides, turn, queries) for turn in (0, 1)] for queries in runs])
        medians = np.median(times, axis=3)  # [runs, turns, sides]
        baseline_p99, p99 = np.percentile(times, 99, axis=(0, 1, 3))
        cells = [f"{np.median(times[:, :, 0]):.2f} ms", _ratios(medians), f"{p99 / baseline_p99:.2f}"]
        if with_throughput:
            cells.append(_ratios([[self._rates(sides, turn, queries) for turn in (0, 1)] for queries in runs]))
        return cells

    def page_in(self) -> None:
        """A new clone has none of its files mapped yet."""
        warming, timed = self.bench.queries
        for turn in (0, 1):
            saturated({"ours": self._pair(lambda plain, ours: (plain, ours), turn)["ours"]}, warming[: 2 * len(timed)])

    def _times(self, sides: Sides, turn: int, queries: Sequence[str]) -> list[NDArray[Any]]:
        pair = {name: side.one_by_one() for name, side in self._pair(sides, turn).items()}
        return list(interleaved(pair, queries[turn::2]).values())

    def _rates(self, sides: Sides, turn: int, queries: Sequence[str]) -> list[float]:
        """The side that goes first also opens the run, which is slower. So they swap that too."""
        pair = self._pair(sides, turn)
        rates = saturated(dict(reversed(pair.items())) if turn else pair, queries)
        return [rates[name].per_second for name in pair]

    def _pair(self, sides: Sides, turn: int) -> dict[str, Searches]:
        """Moves the deployment's alias to the twin whose turn it is, and has the node forget every query."""
        for size in ("0b", None):
            self.bench.cluster.request("PUT", "_cluster", "settings", body={"persistent": {"dssm.cache.size": size}})
        reranked, plain = _NAMES[turn], _NAMES[1 - turn]
        actions = [{"remove": {"index": "twin-*", "alias": _ALIAS}}, {"add": {"index": reranked, "alias": _ALIAS}}]
        self.bench.cluster.request("POST", "_aliases", body={"actions": actions})
        searches = [Searches(self.bench.node.port, index, self.bench.dataset.template) for index in (plain, reranked)]
        return dict(zip(("baseline", "ours"), sides(*searches), strict=True))


@contextlib.contextmanager
def twins(bench: Bench, size: int, architecture: str = "bag") -> Iterator[Twins]:
    """Both have stored vectors."""
    for name in _NAMES:
        bench.clone(bench.index(size, architecture), name)
    bench.cluster.request("PUT", _NAMES[0], "_alias", _ALIAS)
    deploy(bench.cluster, bench.model(architecture), _ALIAS)
    enable(bench.cluster, _ALIAS)
    try:
        pair = Twins(bench)
        pair.page_in()
        yield pair
    finally:
        remove_all(bench.cluster, _ALIAS)
        bench.cluster.delete(",".join(_NAMES))


def _ratios(figures: ArrayLike) -> str:
    """From [runs, turns, sides]. A run's ratio is the geometric mean of its two turns'."""
    products = np.prod(np.asarray(figures), axis=1)
    return spread(np.sqrt(products[:, 1] / products[:, 0]))
