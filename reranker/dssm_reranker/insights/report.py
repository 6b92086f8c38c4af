"""Reads the logs, replays their queries, and lists what the search gets wrong."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from dssm_encoder.progress import Progress
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.clicks.cleaning import clean
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.clicks.logs.reading import read_logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import count_rows, temporary_database
from dssm_reranker.data.outputs import check_not_inputs
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import InvalidInput
from dssm_reranker.insights.demand import Demand, keep_only, read_demand
from dssm_reranker.insights.diagnosis import Diagnosis
from dssm_reranker.insights.result import LISTS, Finding, Insights, Share
from dssm_reranker.insights.synonyms import rules_of
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.side_by_side import own_template
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.reports.pages import check_page_path, write_page
from dssm_reranker.training.fields import fields_for_search

_FAILURES = ("no_results", "no_clicks", "buried")


@dataclass(frozen=True)
class Scope:
    """Says which searches to look at, and how many queries to list."""

    context: str | None
    since: datetime | None
    until: datetime | None
    keep_bots: bool
    share_clicks: bool
    size: int


def insights(
    cluster: Cluster,
    index: str,
    template: QueryTemplate | None,
    logs: Logs,
    scope: Scope,
    *,
    id_field: str | None,
    html: Path | None,
    synonyms: Path | None,
    progress: Progress,
) -> Insights:
    """Lists the failing queries. It only reads the cluster, which needs no deployment if there is a `template`."""
    check_page_path(html)
    check_not_inputs([html, synonyms], [*logs.files, template.name if template else None])
    target = locate(cluster, index)
    deployment = target.saved.deployment if target.saved else Deployment(name="")
    is_shared = scope.share_clicks and not deployment.is_for_tenants
    if not is_shared and scope.context is None:
        raise InvalidInput("Each tenant has its own clicks, and so its own ranking. Give `context` one of them.")
    if not (template or deployment.models):
        raise InvalidInput("Give `query` the file with your search body.")
    template = template or own_template(cluster, deployment.named_or_serving(None).id)
    target = target.keyed_by(id_field or deployment.id_field)

    demand = _demand(cluster, logs, scope, progress, is_shared=is_shared)
    fields = deployment.models[-1].fields if deployment.models else fields_for_search(cluster, target, template).fields
    diagnosis = Diagnosis(QueryRunner(cluster, target, template, progress), demand, scope.context, fields)
    result = _listed(demand, diagnosis, scope, deployment.serving.name if deployment.serving else None)

    if synonyms:
        rules = rules_of(demand.rewordings)
        synonyms.parent.mkdir(parents=True, exist_ok=True)
        synonyms.write_text("".join(f"{rule}\n" for rule in rules), encoding="utf-8")
        result = replace(result, synonyms=len(rules))
    if html:
        write_page(html, "insights.html", index=index, result=result, headings=LISTS)
    return result


def _demand(cluster: Cluster, logs: Logs, scope: Scope, progress: Progress, *, is_shared: bool) -> Demand:
    with temporary_database() as db:
        read = read_logs(db, replace(logs, with_revenue=False), cluster, ("query",), progress)
        clean(db, read, keep_bots=scope.keep_bots, share_clicks=is_shared)
        if not count_rows(db, "searches"):
            raise InvalidInput("The log has no search that a person made with some words.")
        context = scope.context.lower() if scope.context and is_shared else scope.context
        keep_only(db, context, scope.since, scope.until)
        return read_demand(db, scope.size, progress)


def _listed(demand: Demand, diagnosis: Diagnosis, scope: Scope, serving: str | None) -> Insights:
    failing: dict[str, list[Finding]] = {name: [] for name in _FAILURES}
    for one in demand.queries:
        if failure := diagnosis.failure_of(one):
            failing[failure].append(diagnosis.finding(one))

    sought = {one.query: one for one in demand.queries}
    reformulations = [
        replace(diagnosis.finding(sought[one.query]), searches=one.clients, reworded=one.reworded)
        for one in demand.rewordings[: scope.size]
    ]
    rising = [
        replace(diagnosis.finding(sought[query]), searches=sought[query].lately, usual=usual)
        for query, usual in demand.usual.items()
    ]
    return Insights(
        log=demand.log,
        context=scope.context,
        searches=demand.searches,
        replayed_queries=len(demand.queries),
        replayed_searches=sum(one.searches for one in demand.queries),
        serving=serving,
        has_only_clicks=demand.clicked >= demand.searches,
        recent_days=demand.recent_days,
        by_day=demand.by_day,
        totals={name: _share(findings) for name, findings in failing.items()},
        no_results=failing["no_results"][: scope.size],
        no_clicks=failing["no_clicks"][: scope.size],
        buried=failing["buried"][: scope.size],
        reformulations=reformulations,
        rising=rising,
    )


def _share(findings: list[Finding]) -> Share:
    searches = sum(one.searches for one in findings)
    return Share(len(findings), searches, sum(one.searches for one in findings if one.mended))
