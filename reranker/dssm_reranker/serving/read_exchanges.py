"""The exchanges for `GET _doc`, `GET _source` and `_mget`, which leave the vectors out unless they are asked for.

The engine's own `_source_excludes` would spell the other values anew, so that a copy of a document would differ.
"""

from collections.abc import Callable, Iterator

import msgspec

from dssm_reranker.cluster.connection import Json
from dssm_reranker.deployment.embedding import VECTORS, raw_members
from dssm_reranker.serving.exchange import UNREADABLE, Exchange, Request, Response, decode_object
from dssm_reranker.serving.hiding import hide_vectors, is_asked_for

_raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def document(request: Request) -> Exchange:
    """Reads one document, with its metadata."""
    response: Response = yield request
    if _may_hide(request, response, _split_document):
        response.edited = hide_vectors(response.json)
    return response


def source(request: Request) -> Exchange:
    """Reads one document's source alone."""
    response: Response = yield request
    if _may_hide(request, response, _split_source):
        response.edited = hide_vectors({"_source": response.json})
    return response


def documents(request: Request) -> Exchange:
    """Reads the documents of an `_mget`."""
    response: Response = yield request
    if not is_asked_for(*_selections_in(request.body)) and _may_hide(request, response, _split_documents):
        response.edited = hide_vectors(response.json)
    return response


def _may_hide(request: Request, response: Response, split: Callable[[bytes], Json]) -> bool:
    """Where the answer will be written out again, it also has `split` parse no more of it than hiding needs."""
    if is_asked_for(request.params.get("_source"), request.params.get("_source_includes")):
        return False
    if response.content is not None:
        try:
            response.json = split(response.content)
        except UNREADABLE:
            return False
    return response.json is not None


def _selections_in(body: bytes) -> Iterator[object]:
    try:
        for reference in decode_object(body).get("docs", ()):
            yield reference.get("_source")
    except (*UNREADABLE, AttributeError, TypeError):
        return


def _split_source(content: bytes) -> Json:
    members: Json = raw_members(content)
    if VECTORS in members:
        members[VECTORS] = _vectors_or_raw(members[VECTORS])
    return members


def _vectors_or_raw(value: msgspec.Raw) -> object:
    try:
        return raw_members(value)
    except UNREADABLE:  # It is a user-defined field.
        return value


def _split_document(content: bytes) -> Json:
    members: Json = raw_members(content)
    if "_source" in members:
        members["_source"] = _split_source(bytes(members["_source"]))
    return members


def _split_documents(content: bytes) -> Json:
    members: Json = raw_members(content)
    if "docs" in members:
        members["docs"] = [_split_document(bytes(one)) for one in _raw_items(members["docs"])]
    return members
