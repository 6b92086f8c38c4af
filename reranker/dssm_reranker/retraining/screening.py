"""Tells a broken log from a changed one, by holding each new day against what traffic was like before.

A broken tracker makes a wrong model look best on its own clicks, so no comparison of models on those can find it.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, median, median_high

from dssm_encoder.formats.manifest import Period
from dssm_reranker.deployment.parts import UsualTraffic
from dssm_reranker.evaluation.metrics import PerQuery
from dssm_reranker.retraining.days import Click, Day
from dssm_reranker.retraining.floods import Crowd
from dssm_reranker.retraining.scoreboard import Orders, Pair, Scoreboard

# Each of these is a share of the usual.
_LEAST_SCORE = 0.75
_LEAST_JOINED = 0.8
_LEAST_CLICKS = 0.5
_MOST_CLICKS = 3
_LEAST_VOLUME = 0.2
_LEAST_LOG = 0.5
_SWOLLEN = 1.1

_STANDARD_ERRORS = 3
"""How far from the usual a figure must be too, so that a quiet day's luck is no fault."""
_FEWEST_TO_MEASURE = 50
_FEWEST_STRETCHES = 3
"""Of two that differ, neither is the typical one."""
_USUAL_DAYS = 28
_LATEST_DAYS = 7
_TOP_RANKS = 2


@dataclass(frozen=True)
class Screening:
    """Holds a log's days and drawn clicks, and how the serving model ranks them. With no model, that is BM25."""

    days: Sequence[Day]
    clicks: Sequence[Click]
    crowds: Sequence[Crowd]
    board: Scoreboard
    served: Orders
    newcomers: Collection[str]
    """The documents, as the log names them, that were neither shown nor learnt before the new days."""

    @property
    def new_days(self) -> list[Day]:
        return [day for day in self.days if day.is_new]

    def broken_days(self, usual: UsualTraffic) -> dict[Day, str]:
        """Gives each day that is sharply unlike the usual, with the reason."""
        # A file may come late.
        earlier = {day: self._wrong_clicks([day], usual) for day in self.days if not day.is_new}
        flaws = earlier | self._flaws(self.new_days, usual)
        return {day: flaw for day, flaw in flaws.items() if flaw}

    def broken_days_of_every_week(self, usual: UsualTraffic) -> dict[Day, str]:
        """Does the same for a log of which no part has been checked before."""
        flaws: dict[Day, str | None] = {}
        for _, week in groupby(self.days, key=lambda day: day.age // _LATEST_DAYS):
            flaws |= self._flaws(list(week), usual)
        return {day: flaw for day, flaw in flaws.items() if flaw}

    def shortage(self, usual: UsualTraffic, broken: Collection[Day]) -> str | None:
        """Says so if the latest days have far too few searches, or the whole log has."""
        ages = {day.age for day in self.new_days if day.age < _LATEST_DAYS and day not in broken}
        volume = sum(day.searches for day in self.days if day.age in ages) / max(len(ages), 1)
        is_measurable = len(ages) * (usual.searches_a_day or 0) >= _FEWEST_TO_MEASURE
        if usual.searches_a_day and is_measurable and volume < _LEAST_VOLUME * usual.searches_a_day:
            return f"The latest days have {volume:,.0f} searches each, against a usual {usual.searches_a_day:,.0f}."
        searches = sum(day.searches for day in self.days if day not in broken)
        enough = min(usual.searches or 0, _USUAL_DAYS * (usual.searches_a_day or math.inf))
        if searches < _LEAST_LOG * enough:
            return (
                f"The logs have only {searches:,} searches, and the serving model learnt from {usual.searches:,}. "
                "Keep the last four weeks or more in `logs`."
            )
        return None

    def earlier_traffic(self) -> UsualTraffic | None:
        """Measures the usual from the days before the new ones, if the log has those."""
        earlier = [day for day in self.days if not day.is_new]
        if len(self.clicks_of(earlier)) < _FEWEST_TO_MEASURE:
            return None
        return self.measured(earlier, earlier, was_learnt=True)

    def typical_traffic(self) -> UsualTraffic:
        """Measures the usual from the log itself, by medians, which a minority of broken days can't move far."""
        stretches = self._measurable_stretches()
        if len(stretches) < _FEWEST_STRETCHES:
            return UsualTraffic()
        rates, joins, scores = [], [], []
        for days in stretches:
            clicks = self.clicks_of(days)
            rates.append(sum(day.clicks for day in days) / sum(day.searches for day in days))
            joins.append(fmean(click.doc in self.board.keys for click in clicks))
            scores.append(float(self.board.scores(self.served, clicks).mean()))
        return UsualTraffic(
            searches_a_day=median(day.searches for day in self.days),
            clicks_a_search=median(rates),
            joined=median_high(joins),
            score=median_high(scores),
        )

    def measured(self, days: Sequence[Day], latest: Sequence[Day], *, was_learnt: bool) -> UsualTraffic:
        """Measures the volume on the last of some `days`, and the rest on the `latest`, if those have enough clicks."""
        recent = days[-_USUAL_DAYS:]
        clicks = self.clicks_of(latest)
        if len(clicks) < _FEWEST_TO_MEASURE:
            clicks, was_learnt = self.clicks_of(days), True
        by_age: Counter[int] = Counter()
        for day in recent:
            by_age[day.age] += day.searches
        score = None
        joined = None
        if len(clicks) >= _FEWEST_TO_MEASURE:
            joined = sum(click.doc in self.board.keys for click in clicks) / len(clicks)
            score = float(self.board.scores(self.served, clicks).mean())
        if score and was_learnt:
            # A model flatters itself on what it has learnt. On later clicks, expect it to be halfway to BM25.
            score = (score + float(self.board.scores(self.board.bm25, clicks).mean())) / 2
        return UsualTraffic(
            searches=sum(day.searches for day in days),
            searches_a_day=median(by_age.values()),
            clicks_a_search=median(day.clicks / day.searches for day in recent),
            joined=joined,
            score=score,
        )

    def clicks_of(self, days: Sequence[Day]) -> list[Click]:
        wanted = {(day.age, day.is_new) for day in days}
        return [click for click in self.clicks if (click.age, click.is_new) in wanted]

    def _measurable_stretches(self) -> list[list[Day]]:
        """Joins quiet days until they have enough clicks. The last few may never get there, and are not listed."""
        stretches = []
        days = []
        for day in self.days:
            days.append(day)
            if len(self.clicks_of(days)) >= _FEWEST_TO_MEASURE:
                stretches.append(days)
                days = []
        return stretches

    def _flaws(self, days: Sequence[Day], usual: UsualTraffic) -> dict[Day, str | None]:
        flaws = {day: self._flood(day, usual) or self._flaw([day], usual) for day in days}
        others = [day for day, flaw in flaws.items() if not flaw]
        together = self._flaw(others, usual)  # On a quiet site, one day is too little to tell.
        mostly_broken = len(others) < len(flaws) / 2
        if together or (mostly_broken and len(others) < _LATEST_DAYS / 2):
            flaws |= dict.fromkeys(others, together or next(filter(None, flaws.values())))
        return flaws

    def _is_launch(self, pair: Pair) -> bool:
        """No model can know a new document. But the search must find it, or its id is only a wrong one."""
        return pair.doc in self.newcomers and bool(self.board.scores(self.board.bm25, [pair]).any())

    def _flood(self, day: Day, usual: UsualTraffic) -> str | None:
        has_swollen = day.searches > _SWOLLEN * (usual.searches_a_day or math.inf)
        for crowd in self.crowds:
            if crowd.age != day.age or self._is_launch(crowd):
                continue
            [score] = self.board.scores(self.served, [crowd])
            what = f"{crowd.clients:,} clients clicked {crowd.doc!r} for {crowd.query!r} in one day"
            if crowd.regulars is not None and score < 1:
                return f"{what}, and only {crowd.regulars:,} of them had searched before. They look like bots."
            if crowd.regulars is None and has_swollen and score < 1 / _TOP_RANKS:
                return (
                    f"{what}, on top of the usual traffic. They may be bots: the log has no regular clients to tell by."
                )
        return None

    def _wrong_clicks(self, days: Sequence[Day], usual: UsualTraffic) -> str | None:
        scores = self.board.scores(self.served, [click for click in self.clicks_of(days) if not self._is_launch(click)])
        if usual.score and _is_far_below(scores, usual.score, _LEAST_SCORE):
            ranking = "BM25" if self.served is self.board.bm25 else "The serving model"
            return (
                f"{ranking} scores {scores.mean():.2f} on the clicks, against a usual {usual.score:.2f}. "
                "The tracker may be logging the wrong results, or bots may be clicking."
            )
        return None

    def _flaw(self, days: Sequence[Day], usual: UsualTraffic) -> str | None:
        clicks = self.clicks_of(days)
        joins = [click.doc in self.board.keys for click in clicks]
        if usual.joined and _is_far_below(joins, usual.joined, _LEAST_JOINED):
            return (
                f"Only {sum(joins) / len(joins):.0%} of the clicks are on documents that the index has, against a "
                f"usual {usual.joined:.0%}. The tracker may be logging other ids."
            )
        searches = sum(day.searches for day in days)
        found = sum(day.clicks for day in days)
        expected = searches * (usual.clicks_a_search or 0)
        is_luck = abs(found - expected) < _STANDARD_ERRORS * math.sqrt(expected)
        if expected and not is_luck and not _LEAST_CLICKS < found / expected < _MOST_CLICKS:
            return f"A search gets {found / searches:.2f} clicks, against a usual {usual.clicks_a_search:.2f}."
        return self._wrong_clicks(days, usual)


def periods_of(days: Collection[Day]) -> list[Period]:
    """Joins days that follow each other into periods."""
    periods: list[Period] = []
    previous_age = None
    for day in sorted(days, key=lambda day: day.period.first):
        first = periods.pop().first if previous_age == day.age + 1 else day.period.first
        periods.append(Period(first=first, last=day.period.last))
        previous_age = day.age
    return periods


def by_date(broken: Mapping[Day, str]) -> dict[str, str]:
    """Names each broken day by its date, for a result."""
    return {str(day.period.last.date()): flaw for day, flaw in broken.items()}


def _is_far_below(values: Sequence[float] | PerQuery, usual: float, least_share: float) -> bool:
    """The values run from 0 to 1, so the usual mean limits their variance."""
    if not len(values):
        return False
    mean = sum(values) / len(values)
    standard_error = math.sqrt(max(usual * (1 - usual), 0.05) / len(values))
    return bool(mean < least_share * usual and mean + _STANDARD_ERRORS * standard_error < usual)
