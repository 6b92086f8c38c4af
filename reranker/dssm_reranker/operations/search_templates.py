"""Turns one of the engine's search templates, which are written in Mustache, into a search body."""

import json
import re
from collections.abc import Mapping

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.errors import EngineError, InvalidInput
from dssm_reranker.query.template import PLACEHOLDER, has_placeholder

_VARIABLE = re.compile(r"\{\{\{?\s*([\w.-]+)\s*\}\}")


def rendered(cluster: Cluster, written: object, name: str) -> object:
    """Has the engine render a search template, with the placeholder for the query text. Returns all else as it is.

    Raises `InvalidInput`, which calls it `name`, if there is no telling which of its parameters is the query text.
    """
    request = _as_request(written)
    if request is None:
        return written
    try:
        params = request.get("params") or {}
        if not has_placeholder(request):
            source = request.get("source") or cluster.request("GET", "_scripts", request["id"])["script"]["source"]
            params = params | {_text_parameter(source, params, name): PLACEHOLDER}
        answer = cluster.request("POST", "_render", "template", body=request | {"params": params})
    except EngineError as error:
        if error.status not in (400, 404):
            raise
        raise InvalidInput(f"The search template in {name} can't be rendered. {error}") from error
    return answer["template_output"]


def _as_request(written: object) -> Json | None:
    """A template may be written as it is searched with, as it is stored, or as its source alone."""
    if not isinstance(written, Mapping):
        return None
    if "query" in written:
        has_variables = not has_placeholder(written) and _VARIABLE.search(json.dumps(written))
        return {"source": dict(written)} if has_variables else None
    template = written["script"] if isinstance(written.get("script"), Mapping) else written
    request = {key: template[key] for key in ("id", "source", "params") if key in template}
    return request if request.keys() & {"id", "source"} else None


def _text_parameter(source: object, params: Json, name: str) -> str:
    variables = sorted(set(_VARIABLE.findall(json.dumps(source))))
    candidates = [variable for variable in variables if variable not in params] or variables
    if len(candidates) != 1:
        raise InvalidInput(
            f'{name} is a search template. In its "params", give "{PLACEHOLDER}" to the one that holds the user\'s '
            f"words, and a usual value to each other. It has: {', '.join(variables) or 'none'}."
        )
    return str(candidates[0])
