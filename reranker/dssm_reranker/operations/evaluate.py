"""Scores BM25 and deployed models on judged queries, by real searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dssm_encoder.clicks.hashes import query_hash
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.interface import Ranker
from dssm_reranker.backends.query_runner import Hit, QueryRunner
from dssm_reranker.clicks.judged_keys import by_key, id_field_of
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.data.judgment_files import read_run
from dssm_reranker.data.judgments import JudgedQuery, log_period, read_judgments
from dssm_reranker.data.outputs import check_not_inputs
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import InvalidInput
from dssm_reranker.evaluation.baselines import POPULARITY, SIGNALS_BOOSTING, by_popularity, by_signals
from dssm_reranker.evaluation.comparison import Evaluation, Rankings, compare, judged_share, no_hits, sample_of
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, Scorer
from dssm_reranker.evaluation.trec_files import run_files, write_runs
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.rankers import ready_ranker
from dssm_reranker.operations.side_by_side import title
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.reports.examples import Example, Shown
from dssm_reranker.reports.pages import Detail, check_page_path, write_evaluation_page

DEPTH = 100
_SWEEP = (0.5, 1.0, 2.0, 3.0, 5.0)
_EXAMPLES = 5
_TOP = 10
_STANDS_OUT = 0.25


@dataclass(frozen=True)
class RunScores:
    """The scores of a TREC run."""

    queries: int
    metrics: dict[str, float]
    judged: float


def evaluate(
    cluster: Cluster,
    index: str,
    template: QueryTemplate,
    judgments: str | Path,
    *,
    topics: Path | None = None,
    models: Sequence[str] = (),
    every_match: bool = False,
    shown_only: bool | None = None,
    html: Path | None = None,
    runs: Path | None = None,
    id_field: str | None = None,
    progress: Progress = SILENT,
) -> Evaluation:
    """Compares deployed models with BM25 on judged queries.

    It scores `models`, or else the one that serves and the new ones. Judgments from clicks imply `shown_only`.
    """
    queries = read_judgments(judgments, progress, topics=topics)
    check_page_path(html)
    if runs:
        runs.mkdir(parents=True, exist_ok=True)
    target = locate(cluster, index)
    deployment = target.require_whole().deployment if target.saved or models else Deployment(name="")
    named = {model.id: model for model in map(deployment.model, models)}
    candidates = [deployment.as_refreshed(model) for model in named.values() or deployment.current]
    chosen = _fair_to_score(candidates, queries, bool(named), progress)
    ranking_names = ["bm25", *(model.id for model in chosen)]
    run_paths = run_files(runs, ranking_names) if runs else []
    check_not_inputs([html, *run_paths], [judgments, topics, template.name])
    rankers = [
        ready_ranker(cluster, target, template, model, every_match=every_match, progress=progress) for model in chosen
    ]
    target = target.keyed_by(id_field_of(cluster, target, queries, id_field or deployment.id_field))
    queries, _ = by_key(cluster, target, queries, judgments, progress)

    runner = QueryRunner(cluster, target, template, progress)
    test_set = _TestSet(runner, queries, Scorer(queries))
    bm25_hits = test_set.search(None, DEPTH)
    found = {"bm25": _ids(bm25_hits)}
    for ranker in rankers:
        found[ranker.model] = test_set.rank(ranker, DEPTH)

    if shown_only is None:
        shown_only = all(query.from_clicks for query in queries)
    if shown_only:
        shown = [query.shown(ids) for query, ids in zip(queries, found["bm25"], strict=True)]
        test_set = replace(test_set, shown=shown)
    rankings = {name: test_set.scored_part(ranking) for name, ranking in found.items()}
    scores = {name: test_set.scorer.per_query(ranking) for name, ranking in rankings.items()}
    baselines = test_set.baselines(bm25_hits, deployment, chosen)
    baseline_ndcg = {name: metrics[PRIMARY] for name, metrics in baselines.items()}

    comparisons = []
    for ranker, model in zip(rankers, chosen, strict=True):
        id = model.id
        known = registry.read_known(cluster, id)
        compared = compare(id, ranker.weight, queries, found[id], scores[id], scores["bm25"], baseline_ndcg, known)
        if ranker.weight and template.can_widen(model.fields, model.place.layout):
            gain = test_set.expansion_gain(ranker, found[id])
            compared = replace(compared, expands=ranker.expand, expansion_gain=gain)
        comparisons.append(replace(compared, name=model.name))
    sample = sample_of(queries)
    result = Evaluation(
        queries=len(queries),
        bm25=sample.means(scores["bm25"]),
        bm25_judged=judged_share(queries, rankings["bm25"]),
        bm25_no_hits=no_hits(queries, found["bm25"]),
        baselines={name: sample.means(metrics) for name, metrics in baselines.items()},
        models=comparisons,
        weighted=len(set(sample.weights.tolist())) > 1,
        shown_only=shown_only,
        mode=deployment.mode if target.saved else None,
    )

    if runs:
        write_runs(runs, queries, rankings)
    if html:
        ndcg = {name: values[PRIMARY] for name, values in scores.items()}
        details = [test_set.detail(ranker, deployment.model(ranker.model).fields, found, ndcg) for ranker in rankers]
        write_evaluation_page(html, index, str(judgments), result, details)
    return result


def score_run(run: Path, judgments: Path, progress: Progress = SILENT) -> RunScores:
    """Scores a TREC run against judgments, with no engine. A judged query that the run lacks scores 0."""
    queries = read_judgments(judgments, progress, need_query_text=False)
    ranking_by_topic = read_run(run)
    rankings = [ranking_by_topic.get(query.id, []) for query in queries]
    if not any(rankings):
        raise InvalidInput(f"No topic in {run} is a query_id in {judgments}. Give the judgments that go with the run.")
    scores = Scorer(queries).per_query(rankings)
    return RunScores(len(queries), sample_of(queries).means(scores), judged_share(queries, rankings))


def _fair_to_score(
    models: Sequence[DeployedModel], queries: Sequence[JudgedQuery], are_named: bool, progress: Progress
) -> Sequence[DeployedModel]:
    """Leaves out the models that remember the very clicks that judge them, unless they are all that was asked for."""
    judged = log_period(queries)
    flattered = [model for model in models if judged and model.log and model.log.overlaps(judged)]
    stay = are_named or len(flattered) == len(models)
    for model in flattered:
        outcome = "its scores are too high" if stay else "it is left out"
        progress.note(f"{model.name} has learnt from the clicks of {model.log}, which also judge it, so {outcome}.")
    return [model for model in models if stay or model not in flattered]


@dataclass(frozen=True)
class _TestSet:
    """Judged queries, and the means to search for them and to score the rankings."""

    runner: QueryRunner
    queries: Sequence[JudgedQuery]
    scorer: Scorer
    shown: Sequence[set[str]] | None = None
    """For each query, the only documents that are scored. With None, all are."""

    def search(self, ranker: Ranker | None, depth: int) -> list[list[Hit]]:
        """Searches for every query, and returns each one's top `depth`, or as many as the index allows."""
        step = "Searching with BM25"
        if ranker:
            step = f"Searching with {ranker.model} at weight {ranker.weight:g}{', expanded' if ranker.expand else ''}"
        depth = min(depth, self.runner.target.max_hits)
        found = self.runner.rank([query.text for query in self.queries], ranker, depth, step)
        judged = self.runner.as_judged(_ids(found), [query.grades for query in self.queries])
        return [
            [hit._replace(id=id) for id, hit in zip(*of_query, strict=True)]
            for of_query in zip(judged, found, strict=True)
        ]

    def rank(self, ranker: Ranker | None, depth: int) -> Rankings:
        """Does the same, and returns only the ids."""
        return _ids(self.search(ranker, depth))

    def baselines(
        self, bm25: Sequence[Sequence[Hit]], deployment: Deployment, models: Sequence[DeployedModel]
    ) -> dict[str, dict[str, PerQuery]]:
        """Scores the baselines that the latest model's clicks allow, if they name documents as the judgments do."""
        cluster = self.runner.cluster
        for model in reversed(models):
            clicks = registry.read_clicks(cluster, deployment, model)
            if clicks.popularity_span(None) and clicks.keying.id_field == self.runner.target.id_field:
                break
        else:
            return {}

        alphabet = registry.read_alphabet(cluster, model.id)
        clicked = [clicks.clicked(query_hash(query.text, alphabet), None) for query in self.queries]
        popular_first = [by_popularity({hit.id: hit.score for hit in hits}, clicks) for hits in bm25]
        variants = by_signals(clicked, [_ids(bm25), popular_first], adding=deployment.ranking.expand)
        sample = sample_of(self.queries)
        best = max(map(self._scores, variants), key=lambda scores: sample.mean(scores[PRIMARY]))
        return {POPULARITY: self._scores(popular_first), SIGNALS_BOOSTING: best}

    def _scores(self, rankings: Rankings) -> dict[str, PerQuery]:
        return self.scorer.per_query(self.scored_part(rankings))

    def expansion_gain(self, ranker: Ranker, found: Rankings) -> Difference:
        """Compares what a ranker has `found` with what it finds when expansion is switched the other way."""
        other_way = self.rank(replace(ranker, expand=not ranker.expand), _TOP)
        plain, expanded = (other_way, found) if ranker.expand else (found, other_way)
        before, after = (self.scorer.per_query(rankings)[PRIMARY] for rankings in (plain, expanded))
        return Difference.between(before, after, sample_of(self.queries))

    def scored_part(self, rankings: Rankings) -> Rankings:
        """Leaves out of each ranking the documents that are not scored."""
        if self.shown is None:
            return rankings
        kept = []
        for ids, shown in zip(rankings, self.shown, strict=True):
            kept.append([id for id in ids if id in shown])
        return kept

    def detail(
        self, ranker: Ranker, fields: Sequence[str], rankings: Mapping[str, Rankings], ndcg: Mapping[str, PerQuery]
    ) -> Detail:
        """Gathers what the report shows of one model: its gain at other weights, and the queries that matter most.

        `rankings` are what users get, with the hits that were not scored.
        """
        before = ndcg["bm25"]
        after = ndcg[ranker.model]
        changes = after - before
        sweep = self._sweep(ranker, before, after)

        def example(position: int) -> Example:
            query = self.queries[position]
            bm25_ids = rankings["bm25"][position][:_TOP]
            reranked_ids = rankings[ranker.model][position][:_TOP]
            texts = read_texts(self.runner.cluster, self.runner.target, {*bm25_ids, *reranked_ids}, fields)
            bm25 = _as_shown(bm25_ids, texts, query)
            reranked = _as_shown(reranked_ids, texts, query)
            return Example(query.text, query.frequency, {"BM25": bm25, "Reranked": reranked})

        sample = sample_of(self.queries)
        worst_first = np.argsort(changes * sample.weights, kind="stable").tolist()
        best_first = worst_first[::-1]
        return Detail(
            changes=changes,
            sweep=sweep,
            helped=[example(position) for position in best_first[:_EXAMPLES] if changes[position] > 0],
            hurt=[example(position) for position in worst_first[:_EXAMPLES] if changes[position] < 0],
            share_helped=sample.mean((changes > 0).astype(np.float64)),
            share_hurt=sample.mean((changes < 0).astype(np.float64)),
            first_is_right=(self._first_is_right(rankings["bm25"]), self._first_is_right(rankings[ranker.model])),
        )

    def _first_is_right(self, rankings: Rankings) -> float:
        is_right = []
        for query, ids in zip(self.queries, rankings, strict=True):
            grade_of_first = query.grades.get(ids[0], 0) if ids else 0
            is_right.append(0 < grade_of_first == max(query.grades.values()))
        return sample_of(self.queries).mean(np.array(is_right, np.float64))

    def _sweep(self, ranker: Ranker, before: PerQuery, after: PerQuery) -> dict[float, Difference]:
        """Measures the gain over BM25 at each of several weights."""
        ndcg_by_weight = {0.0: before, ranker.weight: after}
        depth = DEPTH if self.shown else _TOP
        for weight in sorted(set(_SWEEP) - ndcg_by_weight.keys()):
            found = self.rank(replace(ranker, weight=weight), depth)
            ndcg_by_weight[weight] = self.scorer.per_query(self.scored_part(found))[PRIMARY]
        sample = sample_of(self.queries)
        return {weight: Difference.between(before, ndcg_by_weight[weight], sample) for weight in sorted(ndcg_by_weight)}


def _ids(hits: Sequence[Sequence[Hit]]) -> Rankings:
    return [[hit.id for hit in found] for found in hits]


def _as_shown(ids: Sequence[str], texts: Mapping[str, list[str]], query: JudgedQuery) -> list[Shown]:
    """Stray clicks give most results some grade, so only those near the query's best stand out."""
    bar = _STANDS_OUT * max(query.grades.values())
    shown = []
    for id in ids:
        grade = query.grades.get(id)
        shown.append(Shown(id, title(texts.get(id, [])), grade, stands_out=(grade or 0) > bar))
    return shown
