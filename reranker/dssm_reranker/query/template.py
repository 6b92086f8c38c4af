"""query.json: the team's own search body, with a placeholder for the query text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dssm_reranker.cluster.connection import Json
from dssm_reranker.errors import InvalidInput
from dssm_reranker.query.shape import allows_widening, check_shape
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.query.syntax import escaped
from dssm_reranker.query.text import MAX_DEPTH, find_query_text
from dssm_reranker.query.widening import Widening

PLACEHOLDER = "%SearchText%"
_PROBE = "dssmprobe"
_SEND_THE_TEXT = f'Have the application send them too, as "ext": {{"dssm": {{"words": "{PLACEHOLDER}"}}}}'
_SCORE_EVERY_MATCH = "Add `every_match=True`, which reranks every match instead of a window"
_WHY = {
    "size_zero": "its size is 0. Ask for hits",
    "no_words": f"{PLACEHOLDER} is in no full-text clause that scores. {_SEND_THE_TEXT}",
    "ambiguous_words": f"the user's words can't be told from the other text that it matches. {_SEND_THE_TEXT}",
    "too_deep": f"its clauses nest more than {MAX_DEPTH} deep. {_SEND_THE_TEXT}",
    "hybrid": "a hybrid query's scores are combined after the shards have answered. Use its lexical query alone",
    "already_reranked": "it already has the stored script that reranks. Remove that",
    "sort": f"it has a sort other than by score alone. If the score comes first: {_SCORE_EVERY_MATCH}",
    "collapse": f"it collapses hits. {_SCORE_EVERY_MATCH}",
    "top_hits": f"it has a top_hits aggregation. {_SCORE_EVERY_MATCH}",
    "switched_off": "its ext.dssm switches reranking off. Remove that",
    "no_pipeline": "its search_pipeline is _none, which also switches reranking off. Remove that",
}


@dataclass(frozen=True)
class QueryTemplate:
    """The search that an application sends, which training and evaluation replay for each judged query."""

    body: Mapping[str, Any]
    name: str = "query.json"
    """What error messages call it."""

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a template from a JSON file. Raises `InvalidInput` if it is no search body with the placeholder."""
        try:
            body = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InvalidInput(f"Can't read {path}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            message = f"{path} is not valid JSON: {error}. It should hold the body of a _search."
            raise InvalidInput(message) from error
        return cls.checked(body, str(path))

    @classmethod
    def checked(cls, body: object, name: str) -> Self:
        """Make a template of a search body. Raises `InvalidInput`, which calls it `name`, if it can't be one."""
        if not isinstance(body, Mapping) or not isinstance(body.get("query"), dict):
            example = '{"query": {"match": ...}}'
            raise InvalidInput(f"{name} should hold the whole body of a _search, such as {example}.")
        if PLACEHOLDER not in json.dumps(body["query"]):
            raise InvalidInput(f"The query in {name} has no {PLACEHOLDER}. Put that where the user's words go.")
        return cls(body, name)

    def fill(self, text: str) -> Json:
        """Make the request for a query text, which stays text whatever it holds.

        >>> QueryTemplate({"query": {"match": {"title": "%SearchText%"}}}).fill('12" pan')
        {'query': {'match': {'title': '12" pan'}}}
        """
        return dict(_filled(self.body, text))

    def check_rerankable(self, model_fields: Sequence[str], *, every_match: bool) -> None:
        """Check that this request would be reranked. Raises `InvalidInput`, saying why, if it would be skipped."""
        try:
            _check_filled(self.fill(_PROBE), model_fields, every_match)
        except Skip as skip:
            raise InvalidInput(f"{self.name} would not be reranked: {_WHY[skip.reason]}.") from None
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            message = f"{self.name} is not a valid search. Send it to _search to see what is wrong."
            raise InvalidInput(message) from error

    def can_widen(self, model_fields: Sequence[str]) -> bool:
        """Tell whether this request, which is known to be valid, could gain documents."""
        body = self.fill(_PROBE)
        try:
            text = find_query_text(body["query"], model_fields)
        except Skip:
            return False
        widening = Widening(text, model_fields[0], lambda clause, _: clause)
        return allows_widening(body) and widening.apply(body["query"]) is not None


def _check_filled(body: Json, model_fields: Sequence[str], every_match: bool) -> None:
    options = body.get("ext", {}).get("dssm", {})
    skip_if(options.get("enabled") is False, "switched_off")
    skip_if(body.get("search_pipeline") == "_none", "no_pipeline")
    check_shape(body, every_match=options.get("every_match", every_match))
    text = options.get("words")
    if text is None:
        text = find_query_text(body["query"], model_fields)
    skip_if(_PROBE not in text, "ambiguous_words")


def _filled(value: Any, text: str) -> Any:
    if isinstance(value, Mapping):
        filled = {}
        for key, item in value.items():
            filled[key] = _filled(item, escaped(text) if key == "query_string" else text)
        return filled
    if isinstance(value, list):
        return [_filled(item, text) for item in value]
    return value.replace(PLACEHOLDER, text) if isinstance(value, str) else value
