"""How often `dssm ab report` is wrong, or right, over many simulated experiments with uneven users and daily looks.

python benchmarks/verdicts.py [--runs 1000]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from dssm_reranker.experiments.analysis import Outcomes, analyse
from dssm_reranker.experiments.definition import Arm, Experiment, Metric
from dssm_reranker.experiments.sample_size import Traffic, sample_size
from dssm_reranker.experiments.sequential import Doubles

POPULATION, DAYS, EFFECTS = 20_000, 28, (0.07, 0.1)
NAMES = ("a", "b")


@dataclass(frozen=True)
class Scenario:
    name: str
    metric: Metric = "ctr"
    shares: tuple[int, int] = (1, 1)
    interleaved: bool = False


def days_of(scenario: Scenario, lift: float, rng: np.random.Generator) -> Iterator[Outcomes]:
    """The outcomes so far, after each day. The busiest 1% of clients make about a fifth of the searches."""
    activity, eagerness = 0.03 * rng.lognormal(0, 1.5, POPULATION), rng.beta(2, 4, POPULATION)
    arms = (rng.random(POPULATION) < scenario.shares[1] / sum(scenario.shares)).astype(int)
    searches, sums = np.zeros(POPULATION), np.zeros((2, 3, POPULATION))
    while True:
        clients = np.repeat(np.arange(POPULATION), rng.poisson(activity))
        teams = rng.integers(2, size=len(clients)) if scenario.interleaved else arms[clients]
        clicked = rng.random(len(clients)) < eagerness[clients] * (1 + lift * teams)
        values = [clicked, clicked / rng.geometric(0.5, len(clients)), clicked & (rng.random(len(clients)) < 0.05)]
        searches += np.bincount(clients, minlength=POPULATION)
        for team in range(2):
            sums[team] += [np.bincount(clients, value * (teams == team), POPULATION) for value in values]
        outcomes: dict[str, dict[Metric, Doubles]] = {}
        for team, name in enumerate(NAMES):
            seen = (searches > 0) & (scenario.interleaved | (arms == team))
            ctr, rr, conversion = sums[team][:, seen] / searches[seen]
            outcomes[name] = {"ctr": ctr, "rr": rr, "conversion": conversion}
        yield outcomes


def first_verdict(scenario: Scenario, lift: float, clients: int, days: int, seed: int) -> str:
    experiment = Experiment(
        name="simulated",
        arms=tuple(Arm(name=n, model=None, weight=None, share=s) for n, s in zip(NAMES, scenario.shares, strict=True)),
        metric=scenario.metric,
        interleaved=scenario.interleaved,
        clients=clients,
        started=datetime.now(UTC),
    )
    for _, outcomes in zip(range(days), days_of(scenario, lift, np.random.default_rng(seed)), strict=False):
        if (verdict := analyse(experiment, outcomes, {}).verdict) != "keep going":
            break
    return verdict


def past_traffic(scenario: Scenario) -> Traffic:
    """What `dssm ab plan` would measure in a log of `DAYS` days."""
    days = zip(range(DAYS), days_of(scenario, 0, np.random.default_rng(10**6)), strict=False)
    values = [np.concatenate([outcomes[name][scenario.metric] for name in NAMES]) for _, outcomes in days]
    early = {day: float(so_far.std()) for day, so_far in enumerate(values[:-1], 1)}
    return Traffic(values[-1].mean(), values[-1].std(), np.diff([0, *map(len, values)]).tolist(), early)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    seeds = range(parser.parse_args().runs)
    even = Scenario("click-through, 50:50")
    for scenario in (
        even,
        Scenario("conversion, 90:10", "conversion", (9, 1)),
        Scenario("interleaved", interleaved=True),
    ):
        false = sum(first_verdict(scenario, 0, 5000, DAYS, seed) != "keep going" for seed in seeds)
        print(f"A/A, {scenario.name}, {DAYS} looks: {false} false verdicts in {len(seeds)}", flush=True)
    for effect in EFFECTS:
        planned = sample_size(past_traffic(even), effect)
        found = sum(first_verdict(even, effect, planned.clients, planned.days or 0, seed) == "ship" for seed in seeds)
        print(f"+{effect:.0%}, at {planned.clients:,} clients in {planned.days} days: {found} ship in {len(seeds)}")


if __name__ == "__main__":
    main()
