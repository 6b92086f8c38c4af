"""query.json: the team's own search body, with a placeholder for the user's words."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dssm_reranker.cluster.connection import Json
from dssm_reranker.errors import DssmError
from dssm_reranker.query.shape import check_shape
from dssm_reranker.query.skip import Skip, skip_if
from dssm_reranker.query.syntax import escaped
from dssm_reranker.query.text import MAX_DEPTH, find_words

PLACEHOLDER = "%SearchText%"
_PROBE = "dssmprobe"
_NAME_THE_WORDS = f'Have the application send them too, as "ext": {{"dssm": {{"words": "{PLACEHOLDER}"}}}}'
_SCORE_EVERY_MATCH = "Add --every-match, which reranks every match instead of a window"
_WHY = {
    "size_zero": "its size is 0. Ask for hits",
    "no_words": f"{PLACEHOLDER} is in no full-text clause that scores. {_NAME_THE_WORDS}",
    "ambiguous_words": f"the user's words can't be told from the other text that it matches. {_NAME_THE_WORDS}",
    "too_deep": f"its clauses nest more than {MAX_DEPTH} deep. {_NAME_THE_WORDS}",
    "hybrid": "a hybrid query's scores are combined after the shards have answered. Use its lexical query alone",
    "sort": f"it has a sort other than by score alone. If the score comes first: {_SCORE_EVERY_MATCH}",
    "collapse": f"it collapses hits. {_SCORE_EVERY_MATCH}",
    "top_hits": f"it has a top_hits aggregation. {_SCORE_EVERY_MATCH}",
    "switched_off": "its ext.dssm switches reranking off. Remove that",
    "no_pipeline": "its search_pipeline is _none, which also switches reranking off. Remove that",
}


@dataclass(frozen=True)
class QueryTemplate:
    body: Mapping[str, Any]
    name: str = "query.json"

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            body = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise DssmError(f"Can't read {path}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise DssmError(f"{path} is not valid JSON: {error}. It should hold the body of a _search.") from error
        if not isinstance(body, dict) or not isinstance(body.get("query"), dict):
            raise DssmError(f'{path} should hold the whole body of a _search, such as {{"query": {{"match": ...}}}}.')
        if PLACEHOLDER not in json.dumps(body["query"]):
            raise DssmError(f"The query in {path} has no {PLACEHOLDER}. Put that where the user's words go.")
        return cls(body, str(path))

    def fill(self, words: str) -> Json:
        """The request for `words`, which stay text whatever they hold.

        >>> QueryTemplate({"query": {"match": {"title": "%SearchText%"}}}).fill('12" pan')
        {'query': {'match': {'title': '12" pan'}}}
        """
        return dict(_filled(self.body, words))

    def check_rerankable(self, model_fields: Sequence[str], *, every_match: bool) -> None:
        """Raises, saying why, if the plugin would leave this request in BM25's order."""
        try:
            body = self.fill(_PROBE)
            asked = body.get("ext", {}).get("dssm", {})
            skip_if(asked.get("enabled") is False, "switched_off")
            skip_if(body.get("search_pipeline") == "_none", "no_pipeline")
            check_shape(body, every_match=asked.get("every_match", every_match))
            skip_if(_PROBE not in (asked.get("words") or find_words(body["query"], model_fields)), "ambiguous_words")
        except Skip as skip:
            raise DssmError(f"{self.name} would not be reranked: {_WHY[skip.reason]}.") from None
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise DssmError(f"{self.name} is not a valid search. Send it to _search to see what is wrong.") from error


def _filled(value: Any, words: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _filled(item, escaped(words) if key == "query_string" else words) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, words) for item in value]
    return value.replace(PLACEHOLDER, words) if isinstance(value, str) else value
