"""Decides how a search is ranked: by its own options, or its client's arm. Router.java is its twin."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from pydantic import ValidationError

from dssm_encoder.errors import first_problem
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.experiments.definition import BOTH, INTERLEAVED, Arm, Experiment
from dssm_reranker.experiments.team_draft import coin_seed, draft
from dssm_reranker.query.clause import MALFORMED
from dssm_reranker.query.client_id import client_id_text
from dssm_reranker.query.hybrid import without_standard_retriever
from dssm_reranker.query.shape import check_shape, takes_rescorer
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.serving.arm_pipelines import arm_named_by
from dssm_reranker.serving.catalog import Catalog
from dssm_reranker.serving.exchange import error_body
from dssm_reranker.serving.fail_open import FailOpenReranker
from dssm_reranker.serving.options import NO_OPTIONS, Options
from dssm_reranker.serving.search_request import SearchRequest, Steps, failures, hits_of, note
from dssm_reranker.serving.snapshot import Snapshot

_NOT_FOR_THE_TREATMENT = ("aggs", "aggregations", "suggest", "profile")


def route(catalog: Catalog, search: SearchRequest) -> Steps:
    """Yields the searches that answer a caller's search, and returns its answer."""
    snapshot = catalog.snapshot
    has_point_in_time = "pit" in search.body
    indexes = () if has_point_in_time else snapshot.resolve(search.target)
    if any(snapshot.is_the_plugins(index.deployment) for index in indexes):
        return (yield search)  # The plugin has taken over.

    options = NO_OPTIONS
    ext = search.body.get("ext")
    if not isinstance(ext, dict):
        ext = {}
    if "dssm" in ext:
        try:
            options = Options.model_validate(ext["dssm"])
        except ValidationError as error:
            return error_body(400, "illegal_argument_exception", f"[ext.dssm] is wrong at {first_problem(error)}")
        search = search.without_options()
    if options.enabled is not False and (has_point_in_time or ":" in search.target):
        catalog.counts.skip("point_in_time" if has_point_in_time else "remote_index")
        return (yield search)

    pipeline = search.params.get("search_pipeline")
    arm_name = arm_named_by(pipeline)
    if arm_name is None:
        arm_name = options.arm
    if pipeline == "_none":
        options = Options(enabled=False)

    if "retriever" in search.body and any(index.deployment for index in indexes):
        search = search.with_body(without_standard_retriever(search.body))
    reranker = FailOpenReranker(catalog, snapshot, indexes, options)
    experiment = _running_experiment(snapshot, indexes)
    chooses_for_itself = options.enabled is False or options.model is not None or options.weight is not None
    if experiment is None or chooses_for_itself:
        return (yield from reranker.rank(search))
    return (yield from _route_in_experiment(reranker, search, experiment, arm_name, ext.get("ubi")))


def _running_experiment(snapshot: Snapshot, indexes: Sequence[Index]) -> Experiment | None:
    for index in indexes:
        deployment = snapshot.deployment_of(index)
        experiment = deployment.experiment if deployment else None
        if experiment:
            return experiment
    return None


def _route_in_experiment(
    reranker: FailOpenReranker, search: SearchRequest, experiment: Experiment, arm_name: str | None, ubi: object
) -> Steps:
    """Serves the arm that the search names, or else its client's. With neither it serves the control, unlabelled."""
    client_id = reranker.options.client_id
    if client_id is None and isinstance(ubi, dict):
        client_id = ubi.get("client_id")
    client = client_id_text(client_id)

    arm = None
    if arm_name is not None:
        arm = next((arm for arm in experiment.arms if arm.name == arm_name), None)
    elif client and not experiment.interleaved:
        arm = experiment.assign(client)
    elif client and ubi is None:
        page = _page(search)
        if page:
            return (yield from _interleave(reranker, search, experiment, client, page))
    if arm is None:
        control = _for_arm(reranker, experiment, experiment.arms[0])
        return (yield from control.rank(search))

    if isinstance(ubi, dict):
        search = _logging_the_arm(search, ubi, experiment, arm)
    answer = yield from _for_arm(reranker, experiment, arm).rank(search)
    teams = [arm.name] * len(hits_of(answer))
    return _labelled(answer, experiment, arm.name, teams)


def _for_arm(reranker: FailOpenReranker, experiment: Experiment, arm: Arm) -> FailOpenReranker:
    return replace(reranker, experiment=experiment, arm=arm)


def _logging_the_arm(search: SearchRequest, ubi: Json, experiment: Experiment, arm: Arm) -> SearchRequest:
    """Adds the arm to the attributes that UBI logs with the query."""
    user_defined = ubi.get("query_attributes", {})
    if not isinstance(user_defined, dict):
        return search
    attributes = user_defined | {"dssm_experiment": experiment.name, "dssm_arm": arm.name}
    return search.with_ext(search.body["ext"] | {"ubi": ubi | {"query_attributes": attributes}})


def _page(search: SearchRequest) -> slice | None:
    """Returns the ranks that a search asks for, or None if it can't be interleaved.

    Its hits must be simply the best by score, and have ids to tell them apart.
    """
    whole = search.whole
    try:
        check_shape(whole)
        skip_if(not takes_rescorer(whole | {"collapse": None}), "sort")
        start = int(whole.get("from", 0))
        size = int(whole.get("size", 10))
    except (Skip, *MALFORMED):
        return None
    may_lack_ids = "filter_path" in search.params or search.fetches_nothing
    if may_lack_ids or "scroll" in search.params or start < 0 or size < 0:
        return None
    return slice(start, start + size)


def _interleave(
    reranker: FailOpenReranker, search: SearchRequest, experiment: Experiment, client: str, page: slice
) -> Steps:
    """Mixes the rankings of the two arms into one page. If the treatment's search fails, the control's stands."""
    control, treatment = (_for_arm(reranker, experiment, arm) for arm in experiment.arms)
    # A page depends on those before it, so both arms rank from the top.
    top = search.first_hits(page.stop)
    answer = yield from control.rank(top)
    first = hits_of(answer)
    if not first:
        return _labelled(answer, experiment, INTERLEAVED, [])
    others = None
    was_rescued = answer.get("ext", {}).get("dssm")
    if not was_rescued:
        lean_body = {key: value for key, value in top.body.items() if key not in _NOT_FOR_THE_TREATMENT}
        others = yield from treatment.rank(top.with_body(lean_body), may_rescue=False)
    if others is None or failures(answer) or failures(others):
        answer["hits"]["hits"] = first[page]
        return answer

    rankings = first, hits_of(others)
    collapse_field = (search.body.get("collapse") or {}).get("field")
    keys = ([_identity(hit, collapse_field) for hit in hits] for hits in rankings)
    picks = draft(next(keys), next(keys), coin_seed(experiment.name, client, first[0]["_id"]))
    # The arms' scores differ in scale. The control's keep the page in order of score.
    hits = []
    for position, pick in enumerate(picks):
        hit = rankings[pick.team][pick.rank]
        hits.append(hit | {"_score": first[position]["_score"]})
    answer["hits"]["hits"] = hits[page]
    teams = [BOTH if pick.agreed else experiment.arms[pick.team].name for pick in picks[page]]
    return _labelled(answer, experiment, INTERLEAVED, teams)


def _identity(hit: Json, collapse_field: str | None) -> Hashable:
    """The arms may show different variants of one product, and a page must have only one."""
    if collapse_field:
        return str(hit.get("fields", {}).get(collapse_field))
    return hit["_index"], hit["_id"], hit.get("_routing")


def _labelled(answer: Json, experiment: Experiment, arm: str, teams: list[str]) -> Json:
    """Adds the experiment and arm to the answer, and to each hit the team that it came from."""
    if "error" not in answer:
        note(answer, experiment=experiment.name, arm=arm)
        for hit, team in zip(hits_of(answer), teams, strict=True):
            hit.setdefault("fields", {})["dssm_arm"] = [team]
    return answer
