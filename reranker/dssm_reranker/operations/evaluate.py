"""Scores BM25 and deployed models on judged queries, by real searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.searcher import Ranker, Searcher
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import check_ids_match, read_texts
from dssm_reranker.data.judgment_files import read_run
from dssm_reranker.data.judgments import JudgedQuery, judged_documents, read_judgments
from dssm_reranker.data.outputs import check_not_inputs
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import DssmError
from dssm_reranker.evaluation.comparison import Evaluation, Rankings, compare, judged_share
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import PRIMARY, PerQuery, Scorer, means
from dssm_reranker.evaluation.trec_files import run_files, write_runs
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.rankers import ready_ranker
from dssm_reranker.operations.side_by_side import title
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.reports.pages import Detail, Example, Shown, check_page_path, write_evaluation_page

DEPTH = 100
_SWEEP = (0.5, 1.0, 2.0, 3.0, 5.0)
_EXAMPLES = 5


@dataclass(frozen=True)
class RunScores:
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
    progress: Progress = SILENT,
) -> Evaluation:
    """Scores `models`, or else every deployed one, enabled or not. Judgments from clicks imply `shown_only`."""
    queries = read_judgments(judgments, progress, topics=topics)
    check_page_path(html)
    if runs:
        runs.mkdir(parents=True, exist_ok=True)
    target = locate(cluster, index)
    deployment = target.require_whole().deployment if target.saved or models else Deployment(name="")
    chosen = [deployment.model(id) for id in dict.fromkeys(models)] or deployment.models
    written = run_files(runs, ["bm25", *(model.id for model in chosen)]) if runs else []
    check_not_inputs([html, *written], [judgments, topics, template.name])
    rankers = [
        ready_ranker(cluster, target, template, model, every_match=every_match, progress=progress) for model in chosen
    ]
    check_ids_match(cluster, target, judged_documents(queries), str(judgments), progress)
    bench = _Bench(Searcher(cluster, target, template, progress), queries, Scorer(queries))
    found = {"bm25": bench.rank(None, DEPTH)} | {ranker.model: bench.rank(ranker, DEPTH) for ranker in rankers}
    if shown_only is None:
        shown_only = all(query.from_clicks for query in queries)
    if shown_only:
        bench = replace(bench, shown=[query.shown(ids) for query, ids in zip(queries, found["bm25"], strict=True)])
    rankings = {name: bench.scored_part(ranking) for name, ranking in found.items()}
    scores = {name: bench.scorer.per_query(ranking) for name, ranking in rankings.items()}
    result = Evaluation(
        len(queries),
        means(scores["bm25"]),
        judged_share(queries, rankings["bm25"]),
        [
            compare(id, weight, queries, found[id], scores["bm25"], scores[id], registry.read_known(cluster, id))
            for id, weight in ((ranker.model, ranker.weight) for ranker in rankers)
        ],
        shown_only=shown_only,
        mode=deployment.mode if target.saved else None,
    )
    if runs:
        write_runs(runs, queries, rankings)
    if html:
        ndcg = {name: values[PRIMARY] for name, values in scores.items()}
        details = [bench.detail(ranker, deployment.model(ranker.model).fields, rankings, ndcg) for ranker in rankers]
        write_evaluation_page(html, index, str(judgments), result, details)
    return result


def score_run(run: Path, judgments: Path, progress: Progress = SILENT) -> RunScores:
    """Needs no engine. A judged query that the run lacks scores 0."""
    queries, ranked = read_judgments(judgments, progress, need_query_text=False), read_run(run)
    rankings = [ranked.get(query.id, []) for query in queries]
    if not any(rankings):
        raise DssmError(f"No topic in {run} is a query_id in {judgments}. Give the judgments that go with the run.")
    return RunScores(len(queries), means(Scorer(queries).per_query(rankings)), judged_share(queries, rankings))


@dataclass(frozen=True)
class _Bench:
    searcher: Searcher
    queries: Sequence[JudgedQuery]
    scorer: Scorer
    shown: Sequence[set[str]] | None = None

    def rank(self, ranker: Ranker | None, depth: int) -> Rankings:
        step = f"Searching with {ranker.model} at weight {ranker.weight:g}" if ranker else "Searching with BM25"
        found = self.searcher.rank([query.text for query in self.queries], ranker, depth, step)
        return [[hit.id for hit in hits] for hits in found]

    def scored_part(self, rankings: Rankings) -> Rankings:
        if self.shown is None:
            return rankings
        return [[id for id in ids if id in shown] for ids, shown in zip(rankings, self.shown, strict=True)]

    def detail(
        self, ranker: Ranker, fields: Sequence[str], rankings: Mapping[str, Rankings], ndcg: Mapping[str, PerQuery]
    ) -> Detail:
        before, after = ndcg["bm25"], ndcg[ranker.model]
        swept = {0.0: before, ranker.weight: after}
        for weight in sorted({*_SWEEP} - swept.keys()):
            found = self.rank(replace(ranker, weight=weight), DEPTH if self.shown else 10)
            swept[weight] = self.scorer.per_query(self.scored_part(found))[PRIMARY]

        def example(at: int) -> Example:
            query, sides = self.queries[at], [rankings[name][at][:10] for name in ("bm25", ranker.model)]
            texts = read_texts(self.searcher.cluster, self.searcher.target, {*sides[0], *sides[1]}, fields)
            bm25, reranked = ([Shown(id, title(texts.get(id, [])), query.grades.get(id)) for id in s] for s in sides)
            return Example(query.text, float(before[at]), float(after[at]), bm25, reranked)

        order = np.argsort(after - before, kind="stable").tolist()
        return Detail(
            changes=after - before,
            sweep={weight: Difference.between(before, swept[weight]) for weight in sorted(swept)},
            helped=[example(at) for at in order[::-1][:_EXAMPLES] if after[at] > before[at]],
            hurt=[example(at) for at in order[:_EXAMPLES] if after[at] < before[at]],
        )
