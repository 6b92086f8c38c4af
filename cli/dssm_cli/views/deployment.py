"""How the results of deploying, switching and `status` read."""

from __future__ import annotations

import json
import shlex
import textwrap

import dssm_reranker as dssm
from dssm_cli.console import advise, say, size, table, warn

_EVENTS_SHOWN = 10
_FIELDS_WIDTH = 30
_DETAIL_WIDTH = 100
_UNDONE = {"refresh": "refresh", "training": "training, or change of model", "settings": "change of settings"}


def warn_of_weight(model: str | None, weight: float | None) -> None:
    if weight == 0:
        warn(f"Model {model} has weight 0, so it ranks exactly as BM25 does. To try it anyway: dssm enable --weight 1")


def deployed(result: dssm.Deployed, index: str) -> None:
    where = f"--index {shlex.quote(index)}"
    say(f"Deployed model {result.model}, as {result.name}, to {', '.join(result.indexes)}. Ranking has not changed.")
    if result.is_export:
        say("It is an export, so its clicks, overrides and settings take the place of these once it is enabled.")
    if not (result.weight or result.is_export):
        say(f"It is no use as it is. To drop it: dssm remove {where} --model {result.name}")
    elif result.mode == "script":
        say(f"Next: dssm enable {where}", f"For the neighbours that --expand adds: dssm backfill {where}")
    else:
        say(f"Next: dssm enable {where}", f"On a large index, store its vectors first: dssm backfill {where}")


def exported(result: dssm.Exported) -> None:
    clicks = f"the clicks of {result.clicks}" if result.clicks else "any clicks"
    say(
        f"Wrote {result.name} ({result.model}) to {result.path}, with its settings and {clicks}. "
        f"Queries with an override: {result.overrides:,}.",
        f"On the other cluster, run: dssm deploy {shlex.quote(result.path)} && dssm enable",
    )


def backfilled(result: dssm.Backfilled) -> None:
    if result.not_filled:
        say(advise(result.not_filled))
        return
    what = "the vectors of " if result.mode == "script" else ""
    for name, cause in result.skipped.items():
        say(f"Skipped {name}, which takes no writes: {cause}.")
    if result.dry_run:
        say(
            f"A backfill would write {what}{result.remaining:,} of {result.documents:,} documents. Nothing was written."
        )
        return
    say(f"Wrote {what}{result.written:,} of {result.documents:,} documents{' to a k-NN index' if what else ''}.")
    if result.conflicts:
        say(f"The application changed or deleted {result.conflicts:,} meanwhile, and its writes stand.")
    if result.remaining and result.mode == "script":
        say(f"{result.remaining:,} were added or edited meanwhile. The next backfill takes those.")
    elif result.remaining:
        say(f"{result.remaining:,} still have no stored vector. See dssm status for why.")
    else:
        say("Every other document is up to date." if result.skipped else "Every document is up to date.")


def serving(result: dssm.Serving) -> None:
    if result.undone in _UNDONE:
        clicks = f" The clicks are now those of {result.clicks}." if result.clicks else ""
        say(f"Undid the last {_UNDONE[result.undone]}.{clicks}")
    if result.stopped_experiment:
        say(f"Stopped the experiment {result.stopped_experiment}.")
    how = (
        f"model {result.model} ({result.name}) at weight {result.weight:g}, {_ranking(result.ranking, result.mode)}"
        if result.model
        else None
    )
    say(f"Searches of {', '.join(result.indexes)} " + (f"are reranked by {how}." if how else "use plain BM25."))
    if result.held:
        say(advise(dssm.HELD))
    if result.retired:
        say(f"Retired {', '.join(result.retired)}, to make room.")


def overrides(result: dssm.Overrides, if_none: str = "There are no overrides.") -> None:
    rows = []
    for one in result.overrides:
        title = "(no longer in the index)" if one.title is None else " ".join(one.title.split())[:60]
        rows.append([one.query, one.place, one.id, title])
    if rows:
        table(["query", "place", "document", "title"], rows, text_columns=4)
    else:
        say(if_none)


def removed(result: dssm.Removed, index: str, everything: bool) -> None:
    if not result.indexes:
        say(f"Nothing is deployed to {index}.")
        return
    say(f"Removed {', '.join(result.models) or 'the deployment'} from {', '.join(result.indexes)}.")
    if result.stored_vectors:
        say(f"To drop the stored vectors: dssm backfill --index {shlex.quote(index)}")
    if everything and result.stored_vectors:
        say("The field dssm stays mapped, as any field does.")
    if everything:
        say("The hidden indexes .dssm-deployments and .dssm-models stay, since all deployments share them.")


def status(result: dssm.Status, index: str) -> None:
    names = {model.id: f"{model.id} ({model.name})" for model in result.models}
    how = (
        f"reranked by {names[result.serving]}, {_ranking(result.ranking, result.mode)}"
        if result.serving and result.ranking
        else None
    )
    say(f"{', '.join(result.indexes)}: {result.documents:,} documents, {how or 'ranked by plain BM25'}.", "")
    running = result.experiment
    if running and running.holdout:
        share = running.arms[1].share
        say(
            f"The holdout {running.name} has kept {share}% of clients on BM25 since {running.started.date()}.",
            "",
        )
    elif running:
        arms = ", ".join(f"{arm.name}:{arm.share}" for arm in running.arms)
        say(f"In place of that, the experiment {running.name} has served {arms} since {running.started.date()}.", "")
    if result.models:
        _models(result)
    else:
        say("No model is deployed.")
    if result.retired_vectors:
        say(f"{result.retired_vectors:,} documents still hold a vector that nothing uses.")
    stores_vectors = any(model.vectors for model in result.models)
    outdated = stores_vectors and any(model.missing or model.stale for model in result.models)
    if result.models and (outdated or (result.retired_vectors and result.mode == "plugin")):
        say(f"Run: dssm backfill --index {shlex.quote(index)}")
    if result.clicks:
        _clicks(result.clicks)
    if result.overrides:
        say("", f"Queries with an override: {result.overrides:,}.")
    if result.history:
        _history(result)
    if result.activity:
        _activity(result.activity)
    for note in result.notes:
        say(advise(note))
    for problem in result.problems:
        say(f"Problem: {advise(problem)}")


def _models(result: dssm.Status) -> None:
    verified = all(model.missing is not None for model in result.models)
    headers = ["name", "model", "state", "trained", "clicks", "fields", "weight"]
    if result.nodes:
        headers.append("nodes")
    headers.append("stored vectors")
    if verified:
        headers += ["missing", "stale"]
    rows = []
    for model in result.models:
        dates = [str(model.trained.date()) if model.trained else "", str(model.log or "")]
        row = [
            model.name,
            model.id,
            model.state,
            *dates,
            textwrap.shorten(", ".join(model.fields), _FIELDS_WIDTH),
            f"{model.weight:g}",
        ]
        if result.nodes:
            row.append(f"{model.loaded_on_nodes} of {result.nodes}")
        row.append(f"{model.vectors:,}")
        if verified:
            row += [f"{model.missing:,}", f"{model.stale:,}"]
        rows.append(row)
    table(headers, rows, text_columns=6)


def _clicks(table: dssm.TableStatus) -> None:
    parts = f"a base and {table.deltas} delta{'' if table.deltas == 1 else 's'}" if table.deltas else "one base"
    say(
        "",
        f"The click table has {table.pairs:,} pairs by {table.id_field or '_id'}, in {parts} of {size(table.bytes)}.",
    )
    if not table.is_shared:
        say("Each tenant has only its own clicks.")
    if table.context_field:
        say(f"A filter on {table.context_field} gives a search its context.")


def _history(result: dssm.Status) -> None:
    say("", "History, with what served after each step:")
    for event in result.history[-_EVENTS_SHOWN:]:
        cause = textwrap.shorten(advise(event.detail), _DETAIL_WIDTH)
        say(f"  {event.time:%Y-%m-%d %H:%M}  {event.action:11}  {event.model or 'BM25':4}  {cause}".rstrip())


def _activity(counts: dssm.Activity) -> None:
    skipped = ", ".join(f"{reason} {count:,}" for reason, count in counts.skipped.items())
    milliseconds = 1000 * (counts.query_seconds + counts.rescore_seconds)
    each = f", in {milliseconds / counts.reranked:.2f} ms each" if counts.reranked else ""
    cache = counts.cache
    hit_rate = "not yet read" if cache.hit_rate is None else f"hit rate {cache.hit_rate:.1%}"
    say(
        "",
        "In the whole cluster, since each node started:",
        f"  reranked  {counts.reranked:,} searches{each}",
        f"  skipped   {skipped or 'none'}",
        f"  widened   {counts.expanded:,} expanded, {counts.rescued:,} rescued; {counts.rescue_errors:,} errors",
        f"  scored    {counts.scored_hits:,} hits, {counts.missing_vectors:,} without a vector, "
        f"{counts.over_budget:,} past the time budget; {counts.shard_errors:,} shard errors",
        f"  cache     {cache.vectors:,} vectors in {cache.bytes / 1e6:.1f} of {cache.limit_bytes / 1e6:.0f} MB; "
        f"{hit_rate}{'; warming' if cache.warming else ''}",
        f"  stored    {counts.embedded:,} vectors in {counts.embed_seconds:.1f} s; {counts.not_embedded:,} not made",
        f"  memory    {counts.model_bytes / 1e6:.1f} MB of models and clicks on a node",
    )


def _ranking(ranking: dssm.Ranking, mode: str | None) -> str:
    window = ranking.reach(mode)
    whose = "each shard's" if mode == "plugin" else "the"
    scope = f"on {whose} top {window}" if window else "on every match"
    filters = {"pinning": ranking.pin, "burying": ranking.bury}
    parts = [scope, *(f"{verb} {json.dumps(query)}" for verb, query in filters.items() if query)]
    parts += ["adding documents that the text missed"] if ranking.expand else []
    parts += ["rescuing searches with no hits"] if ranking.rescue else []
    return ", ".join(parts)
