"""How the result of `insights` reads."""

from __future__ import annotations

from pathlib import Path

import dssm_reranker as dssm
from dssm_cli.console import one_line, say, table

_NEED_EVERY_SEARCH = ("no_clicks", "reformulations")
_NEXT_STEPS = {
    "reranking": "dssm retrain",
    "expansion": "dssm enable --expand",
    "override": "dssm override add QUERY DOC_ID",
    "synonym": "dssm insights --synonyms FILE",
}


def insights(result: dssm.Insights, synonyms: Path | None) -> None:
    scope = (f" in {result.context}" if result.context else "") + (f", from {result.log}" if result.log else "")
    say(
        f"The log has {result.searches:,} searches{scope}. The {result.replayed_queries:,} queries that were replayed "
        f"make up {result.replayed_searches / result.searches:.0%} of them."
    )
    needed = set()
    for name, heading in dssm.LISTS.items():
        findings: list[dssm.Finding] = getattr(result, name)
        say("", f"{heading}: {_summary(result, name, findings)}")
        if findings:
            _table(result, name, findings)
        needed |= {one.help for one in findings if not one.mended}

    say("", *(f"Where it says {help}, run: {command}" for help, command in _NEXT_STEPS.items() if help in needed))
    if synonyms:
        say(f"Wrote {result.synonyms:,} rules to {synonyms}. Read them before you give them to the engine.")


def _summary(result: dssm.Insights, name: str, findings: list[dssm.Finding]) -> str:
    if not findings:
        return (
            "a log of clicks alone can't show these."
            if result.has_only_clicks and name in _NEED_EVERY_SEARCH
            else "none."
        )
    total = result.totals.get(name)
    if total is None:
        return f"in the last {result.recent_days:.2g} days." if name == "rising" else "by how many clients made each."
    mended = (
        f" {result.serving} has mended {total.mended_searches / total.searches:.0%} of those." if result.serving else ""
    )
    return f"{total.queries:,}, with {total.searches / result.searches:.1%} of the searches.{mended}"


def _table(result: dssm.Insights, name: str, findings: list[dssm.Finding]) -> None:
    headers = ["query", "wanted", "what helps", "mended", "rank", "as served", "searches"]
    rows = []
    for one in findings:
        query = f"{one.query} -> {one.reworded}" if one.reworded else one.query
        title = "(not in the index)" if one.title is None else one_line(one.title)
        wanted = f"{title} [{one.wanted}]" if one.wanted else ""
        mended = "yes" if one.mended else "" if one.help == "nothing" else "no"
        searches = f"{one.searches:,}" + ("" if one.usual is None else f", from {one.usual:,.0f}")
        rows.append([query, wanted, one.help, mended, one.rank or "-", one.served_rank or "-", searches])
    if name == "reformulations":
        headers[-1] = "clients"
    table(headers, rows, text_columns=4)
