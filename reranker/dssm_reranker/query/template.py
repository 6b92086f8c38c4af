"""query.json: the team's own search body, with a placeholder for the query text."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.schema import IN_SOURCE, Layout
from dssm_reranker.errors import InvalidInput
from dssm_reranker.query.clause import MALFORMED, Clause, is_true
from dssm_reranker.query.hybrid import without_standard_retriever
from dssm_reranker.query.place import PROBE, PROBE_WORDS, TextPlace
from dssm_reranker.query.query_strings import escaped
from dssm_reranker.query.shape import allows_widening, check_shape
from dssm_reranker.query.skip import REMEDIES, Skip, skip_if
from dssm_reranker.query.sought import Sought
from dssm_reranker.query.text import QueryText, find_query_text
from dssm_reranker.query.widening import Widening

PLACEHOLDER = "%SearchText%"
WORD_PLACEHOLDER = "%SearchWord%"
"""The smallest clause in a list that holds every one of these is repeated for each word of the query text."""
_MAX_WORDS = 32
_ENGINES_SIZE = 10
_WHY = REMEDIES | {
    "size_zero": "its size is 0. Ask for hits",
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
        return cls.checked(read_search(path), str(path))

    @classmethod
    def checked(cls, body: object, name: str) -> Self:
        """Make a template of a search body. Raises `InvalidInput`, which calls it `name`, if it can't be one."""
        if isinstance(body, Mapping):
            body = without_standard_retriever(dict(body))
        if isinstance(body, Mapping) and "retriever" in body:
            raise InvalidInput(f"{name} would not be reranked: {_WHY['hybrid']}.")
        if not isinstance(body, Mapping) or not isinstance(body.get("query"), dict):
            example = '{"query": {"match": ...}}'
            raise InvalidInput(f"{name} should hold the whole body of a _search, such as {example}.")
        if not has_placeholder(body["query"]):
            raise InvalidInput(f"The query in {name} has no {PLACEHOLDER}. Put that where the user's words go.")
        return cls(body, name)

    @property
    def page_size(self) -> int:
        """How many hits it asks for."""
        size = str(self.body.get("size"))
        return int(size) if size.isdecimal() else _ENGINES_SIZE

    def fill(self, text: str) -> Json:
        """Make the request for a query text, which stays text whatever it holds.

        >>> QueryTemplate({"query": {"match": {"title": "%SearchText%"}}}).fill('12" pan')
        {'query': {'match': {'title': '12" pan'}}}
        """
        return dict(_filled(self.body, text, None))

    def place(self, facets: Iterable[str] = (), layout: Layout = IN_SOURCE) -> TextPlace:
        """Say where this request, which is known to be valid, has the query text. The arguments are the index's."""
        try:
            return TextPlace.of(Clause(self.fill(PROBE)["query"]), facets, layout)
        except Skip:
            return TextPlace(facets=tuple(facets), layout=layout)

    def check_rerankable(self, model_fields: Sequence[str]) -> None:
        """Check that this request would be reranked. Raises `InvalidInput`, saying why, if it would be skipped."""
        try:
            self._check_probed(model_fields)
        except Skip as skip:
            raise InvalidInput(f"{self.name} would not be reranked: {_WHY[skip.reason]}.") from None
        except MALFORMED as error:
            message = f"{self.name} is not a valid search. Send it to _search to see what is wrong."
            raise InvalidInput(message) from error

    def can_widen(self, model_fields: Sequence[str], layout: Layout) -> bool:
        """Tell whether this request, which is known to be valid, could gain documents."""
        body = self.fill(PROBE)
        parts = self._probed_text(model_fields).parts
        widening = Widening(parts, model_fields[0], self.place(layout=layout), lambda clause, _: clause)
        return allows_widening(body) and widening.apply(Clause(body["query"])) is not None

    def joins(self) -> list[Json]:
        """Lists filters for the documents that this request finds by the text of their children, or of their parent."""
        joins = Clause(self.fill(PROBE)["query"]).joins
        of_text = [join for join in joins if "nested" not in join.json and PROBE_WORDS[0] in json.dumps(join.json)]
        return [join.joining(Clause({})).json for join in of_text]

    def _probed_text(self, model_fields: Sequence[str]) -> QueryText:
        try:
            return find_query_text(Clause(self.fill(PROBE)["query"]), model_fields, self.place())
        except Skip:
            return QueryText(PROBE)

    def _check_probed(self, model_fields: Sequence[str]) -> None:
        body = self.fill(PROBE)
        options = body.get("ext", {}).get("dssm", {})
        skip_if(options.get("enabled") is False, "switched_off")
        skip_if(body.get("search_pipeline") == "_none", "no_pipeline")
        check_shape(body)
        text = options.get("words")
        if text is None:
            text = find_query_text(Clause(body["query"]), model_fields, self.place()).text
        skip_if(PROBE not in Sought(text, frozenset()).key, "ambiguous_words")


def read_search(path: str | Path) -> object:
    """Read a JSON file that should hold a search. Raises `InvalidInput` if it can't be read."""
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InvalidInput(f"Can't read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid JSON: {error}. It should hold the body of a _search.") from error


def has_placeholder(value: object) -> bool:
    """Tell whether any part of a search says where the query text goes."""
    written = json.dumps(value)
    return PLACEHOLDER in written or WORD_PLACEHOLDER in written


def _filled(value: Any, text: str, word: str | None) -> Any:
    """Outside the clause that is repeated, `word` is None."""
    if isinstance(value, Mapping):
        filled = {}
        for key, item in value.items():
            if key == "query_string" and not (isinstance(item, Mapping) and is_true(item.get("escape"))):
                filled[key] = _filled(item, escaped(text), word and escaped(word))
            else:
                filled[key] = _filled(item, text, word)
        return filled
    if isinstance(value, list):
        return [_filled(item, text, each) for item in value for each in _words_for(item, value, text, word)]
    if not isinstance(value, str):
        return value
    pieces = value.split(PLACEHOLDER)
    return text.join(piece.replace(WORD_PLACEHOLDER, word or text) for piece in pieces)


def _words_for(item: object, items: list[object], text: str, word: str | None) -> Sequence[str | None]:
    """The word that each copy of a list's item gets."""
    uses = _word_uses(item) if word is None else 0
    is_repeated = uses and uses == _word_uses(items) and not _has_smaller_clause_with(item, uses)
    return text.split()[:_MAX_WORDS] if is_repeated else [word]


def _has_smaller_clause_with(value: object, uses: int) -> bool:
    if isinstance(value, list):
        return any(_word_uses(item) == uses for item in value)
    return isinstance(value, Mapping) and any(_has_smaller_clause_with(item, uses) for item in value.values())


def _word_uses(value: object) -> int:
    return json.dumps(value).count(WORD_PLACEHOLDER)
