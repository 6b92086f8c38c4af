"""How the results of `init` and `retrain` read."""

from __future__ import annotations

import shlex

import dssm_reranker as dssm
from dssm_cli.console import advise, say, size, table
from dssm_cli.views.clicks import judged
from dssm_cli.views.relevance import change


def initialised(result: dssm.Initialised) -> None:
    logs = "the cluster's UBI indexes" if result.ubi else ", ".join(result.logs)
    say(
        f"Wrote {result.path}.",
        f"  index   {result.index}",
        f"  fields  {', '.join(result.fields)}",
        f"  query   {result.query}",
        f"  logs    {logs}",
        f"  key     {result.id_field or '_id'}",
        "",
    )
    if result.wrote_query:
        say(f"{result.query} is a guess. Put your application's search there, with %SearchText% for the user's words.")
    if not result.has_logs:
        say("No click log was found. Put yours into the folder logs, or edit that key.")
    say("Next: dssm retrain" + ("" if result.path == "dssm.toml" else f" --config {result.path}"))


def retrained(result: dssm.Retrained, index: str) -> None:
    if result.judged:
        judged(result.judged, is_kept=False)
    for day, flaw in result.left_out.items():
        say(f"Left out {day}: {flaw}")
    trained = result.trained
    if trained and trained.gain:
        held_out = change(trained.gain)
        say("", f"New towers, at weight {trained.weight:g}, against your search on held-out clicks: {held_out}.")
    comparisons = {"latest clicks": result.latest, "earlier clicks": result.earlier}
    rows = [
        [name, f"{one.bm25:.3f}", f"{one.serving:.3f}", f"{one.candidate:.3f}"]
        for name, one in comparisons.items()
        if one
    ]
    if rows:
        say("")
        table(["mean reciprocal rank", "BM25", "serving", "new"], rows)
    if result.latest:
        gain = result.latest.gain
        say(
            f"On the latest clicks, the new model serves {gain.mean:+.3f} over your search alone (95% interval "
            f"{gain.low:+.3f} to {gain.high:+.3f}). That is with its rules, as the node ranks it."
        )
    if result.judged or result.left_out:
        say("")
    stays = f"{result.name} goes on serving." if result.name else "Searches keep BM25's order."
    if result.uploaded:
        sent = result.uploaded
        say(f"Uploaded {sent.pairs:,} of the click table's {sent.table_pairs:,} pairs, in {size(sent.bytes)}.")
    if result.promoted and result.kind == "refresh":
        say(f"Every model of {index} now reads the new clicks. {result.reason}")
    elif result.promoted:
        say(f"Promoted {result.name} ({result.model}), which now reranks {index}. {result.reason}")
    else:
        say(f"{'Refused' if result.refused else 'Nothing to do'}: {advise(result.reason)} {stays}")
    if result.backfill_error:
        say(
            f"The backfill failed, so expansion may miss some neighbours. {advise(result.backfill_error)}",
            f"To try it again: dssm backfill --index {shlex.quote(index)}",
        )
    if result.retired:
        say(f"Retired {', '.join(result.retired)}.")
