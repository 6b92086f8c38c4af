"""What the gateway says as it starts."""

from __future__ import annotations

import dssm_reranker as dssm
from dssm_cli.console import advise, say


def ready(result: dssm.Listening) -> None:
    say(
        f"Listening at {result.url}, in front of {result.upstream}. Send your application's requests here.",
        f"Models loaded: {', '.join(result.models) or 'none yet'}. Changes are followed with no restart.",
        f"See {result.url}/_dssm/health and /_dssm/metrics. Ctrl-C stops it.",
    )
    for problem in result.problems:
        say(f"Problem: {advise(problem)}")
