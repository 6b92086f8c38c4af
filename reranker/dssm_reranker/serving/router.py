"""Decides how a search is ranked: by its own options, or its client's arm. Router.java is its twin."""

from dataclasses import replace

from pydantic import ValidationError

from dssm_encoder.errors import first_problem
from dssm_reranker.cluster.connection import Json
from dssm_reranker.experiments.definition import BOTH, INTERLEAVED, Arm, Experiment
from dssm_reranker.experiments.team_draft import draft
from dssm_reranker.query.shape import check_shape
from dssm_reranker.query.skip import Skip
from dssm_reranker.serving.catalog import Snapshot
from dssm_reranker.serving.counts import Counts
from dssm_reranker.serving.options import NONE, Options
from dssm_reranker.serving.ranker import Ranker
from dssm_reranker.serving.search_request import Search, Steps, failures, hits_of, note

_NOT_FOR_THE_RIVAL = ("aggs", "aggregations", "suggest", "profile")


def route(snapshot: Snapshot, counts: Counts, search: Search) -> Steps:
    indexes = () if "pit" in search.body else snapshot.resolve(search.target)
    if any(index.deployment and not snapshot.deployment_of(index) for index in indexes):
        return (yield search)  # The plugin has taken over.
    ext, asked = search.body.get("ext"), NONE
    ext = ext if isinstance(ext, dict) else {}
    if "dssm" in ext:
        try:
            asked = Options.model_validate(ext["dssm"])
        except ValidationError as error:
            return _bad_request(f"[ext.dssm] is wrong at {first_problem(error)}")
        search = search.with_ext({key: value for key, value in ext.items() if key != "dssm"})
    if "pit" in search.body or ":" in search.target:
        counts.skip("point_in_time" if "pit" in search.body else "remote_index")
        return (yield search)

    pipeline, arm_name = str(search.params.get("search_pipeline", "")), None
    if pipeline == "_none":
        asked = Options(enabled=False)
    elif pipeline.startswith("dssm-") and "@" in pipeline:
        search, arm_name = search.without("search_pipeline"), pipeline.partition("@")[2]
    ranker = Ranker(snapshot, counts, indexes, asked)
    experiment = next((d.experiment for d in map(snapshot.deployment_of, indexes) if d and d.experiment), None)
    if experiment is None or asked.enabled is False or asked.model is not None or asked.weight is not None:
        return (yield from ranker.rank(search))

    ubi = ext.get("ubi")
    client = ubi.get("client_id") if asked.client_id is None and isinstance(ubi, dict) else asked.client_id
    arm = next((arm for arm in experiment.arms if arm.name == arm_name), None)
    if arm_name is None and client is not None and str(client).strip():
        if not experiment.interleaved:
            arm = experiment.assign(str(client))
        elif ubi is None and (page := _page(search)):
            return (yield from _interleave(ranker, search, experiment, str(client), page))
    if arm is None:
        return (yield from _in(ranker, experiment, experiment.arms[0]).rank(search))
    if isinstance(ubi, dict) and isinstance(theirs := ubi.get("query_attributes", {}), dict):
        logged = theirs | {"dssm_experiment": experiment.name, "dssm_arm": arm.name}
        search = search.with_ext(search.body["ext"] | {"ubi": ubi | {"query_attributes": logged}})
    answer = yield from _in(ranker, experiment, arm).rank(search)
    return _named(answer, experiment, arm.name, [arm.name] * len(hits_of(answer)))


def _in(ranker: Ranker, experiment: Experiment, arm: Arm) -> Ranker:
    return replace(ranker, served=(experiment, arm))


def _page(search: Search) -> slice | None:
    """The ranks that it asks for, if its hits are simply the best by score, and have ids to tell them apart."""
    whole = search.whole
    try:
        check_shape(whole, every_match=False)
        start, size = int(whole.get("from", 0)), int(whole.get("size", 10))
    except (Skip, AttributeError, TypeError, ValueError):
        return None
    unfit = {"scroll", "filter_path"} & search.params.keys() or "_none_" in str(whole.get("stored_fields"))
    return None if unfit or min(start, size) < 0 else slice(start, start + size)


def _interleave(ranker: Ranker, search: Search, experiment: Experiment, client: str, page: slice) -> Steps:
    """A page depends on those before it, so both arms rank from the top. If the rival fails, the control's stands."""
    control, rival = (_in(ranker, experiment, arm) for arm in experiment.arms)
    top = search.first_hits(page.stop)
    answer = yield from control.rank(top)
    if not (first := hits_of(answer)) or answer.get("ext", {}).get("dssm"):
        others = None
    else:
        lean = {key: value for key, value in top.body.items() if key not in _NOT_FOR_THE_RIVAL}
        others = yield from rival.rank(top.with_body(lean), may_rescue=False)
    if others is None or failures(answer) or failures(others):
        if first:
            answer["hits"]["hits"] = first[page]
        return answer if first else _named(answer, experiment, INTERLEAVED, [])
    rankings = first, hits_of(others)
    keys = ([(hit["_index"], hit["_id"], hit.get("_routing")) for hit in hits] for hits in rankings)
    # The coin differs from query to query, and is the same for each page of one.
    picks = draft(next(keys), next(keys), ascii((experiment.name, client, first[0]["_id"])))
    # The arms' scores differ in scale. The control's keep the page in order of score.
    hits = [rankings[pick.team][pick.rank] | {"_score": first[at]["_score"]} for at, pick in enumerate(picks)]
    answer["hits"]["hits"] = hits[page]
    teams = [BOTH if pick.agreed else experiment.arms[pick.team].name for pick in picks[page]]
    return _named(answer, experiment, INTERLEAVED, teams)


def _named(answer: Json, experiment: Experiment, arm: str, teams: list[str]) -> Json:
    if "error" not in answer:
        note(answer, experiment=experiment.name, arm=arm)
        for hit, team in zip(hits_of(answer), teams, strict=True):
            hit.setdefault("fields", {})["dssm_arm"] = [team]
    return answer


def _bad_request(reason: str) -> Json:
    cause = {"type": "illegal_argument_exception", "reason": reason}
    return {"error": {"root_cause": [cause], **cause}, "status": 400}
