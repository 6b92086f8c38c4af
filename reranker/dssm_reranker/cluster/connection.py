"""The connection to a search engine."""

import functools
import json
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

import opensearchpy
from opensearchpy import OpenSearch

from dssm_reranker.cluster.credentials import authentication, pem_file
from dssm_reranker.cluster.engine import (
    SERVERLESS,
    TOO_OLD,
    ElasticsearchEngine,
    Engine,
    engine_of,
    engine_that_refuses,
)
from dssm_reranker.cluster.engine import Json as Json
from dssm_reranker.errors import Busy, DssmError, EngineError, InvalidInput, NotPermitted, Unavailable, Unsupported

DEFAULT_URL = "http://localhost:9200"
BUSY = frozenset({429, 502, 503, 504})
"""Statuses after which the same request may succeed."""

PASS_THROUGH = "x-dssm-pass-through"
"""The header by which a command that is pointed at the gateway still gets the engine's own answers."""

_TIMEOUT_SECONDS = 120


def back_off() -> Iterator[None]:
    """Yields once for each attempt, and waits twice as long before each next one: about a minute in all."""
    yield
    for attempt in range(8):
        time.sleep(0.25 * 2**attempt)
        yield


def reason(error: object) -> str:
    """Finds the most specific sentence in one of the engine's nested errors.

    >>> reason({"reason": "all shards failed", "root_cause": [{"type": "parse_exception", "reason": "no [x]"}]})
    'no [x]'
    """
    if not isinstance(error, Mapping):
        return str(error)
    root_causes = error.get("root_cause") or [None]
    inner = error.get("error") or error.get("cause") or root_causes[0]
    if inner:
        return reason(inner)
    return reason(error.get("reason") or error.get("type") or str(error))


def cause_of(failed_search: Json) -> str:
    """Says why a search, or its first shard, failed."""
    if failed_search.get("error"):
        return reason(failed_search["error"])
    shard_failures = failed_search["_shards"].get("failures")
    return reason(shard_failures[0]) if shard_failures else "some shards did not answer"


class Cluster:
    """An opensearch-py client that waits out a busy engine, and whose failures are `DssmError`s."""

    def __init__(self, client: OpenSearch, address: str = "the cluster", *, seconds: float | None = None) -> None:
        """With `seconds`, it waits no longer than that for an answer, and doesn't try again."""
        self.client = client
        self.address = address
        self._time_limit = seconds

    @classmethod
    def connect(cls, url: str = DEFAULT_URL) -> Self:
        """Connects to a URL. Credentials come from the environment: see Connection in docs/reference.md."""
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            has_unescaped_password = "@" in parts.path + parts.query + parts.fragment
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or has_unescaped_password:
                raise ValueError
        except ValueError:
            # It isn't repeated, because it may hold a password.
            raise InvalidInput(f"The URL is not valid. Give `url` one like {DEFAULT_URL}.") from None
        if parts.hostname.endswith(".aoss.amazonaws.com"):
            raise Unsupported(SERVERLESS)
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        host = {
            "host": parts.hostname,
            "port": parts.port or (443 if parts.scheme == "https" else 80),
            "url_prefix": parts.path.rstrip("/"),
            "use_ssl": parts.scheme == "https",
        }
        client = OpenSearch(
            [host],
            http_auth=authentication(unquote(parts.username or ""), unquote(parts.password or "")),
            ca_certs=pem_file("DSSM_CA_CERT"),
            client_cert=pem_file("DSSM_CLIENT_CERT"),
            client_key=pem_file("DSSM_CLIENT_KEY"),
            max_retries=0,
            pool_maxsize=64,
            headers={PASS_THROUGH: "true"},
        )
        return cls(client, address)

    @property
    def has_url(self) -> bool:
        """Whether `address` is a URL. For an application's client, it is only a phrase for messages."""
        return "://" in self.address

    @functools.cached_property
    def engine(self) -> Engine:
        """Which engine this is. It is asked once."""
        try:
            return engine_of(self.find())
        except EngineError as error:
            if error.status == 403:
                return engine_that_refuses(str(error))
            if error.status in (400, 405) and "[/]" in str(error):  # Its route is a module, which a build may lack.
                return ElasticsearchEngine()
            raise

    def check_supported(self) -> None:
        """Raises for an engine that can't work, before it gives some error that misleads."""
        _ = self.engine

    def plain_search(self, indexes: str, body: Json, **params: Any) -> Any:
        """Searches past the plugin and every search pipeline, since those may rerank, or hide documents."""
        plain: Json = dict(self.engine.plain_search)
        return self.request("POST", indexes, "_search", body=body, **params | plain)

    def request(
        self,
        method: str,
        *path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        seconds: float = _TIMEOUT_SECONDS,
        retry: bool = True,
        raw: bool = False,
        **params: object,
    ) -> Any:
        """Sends one request, and parses its answer unless that is wanted `raw`.

        Each part of `path` is escaped. Other keywords go into the query string.
        """
        url = "/" + "/".join(quote(part, safe=",*") for part in path)
        query = {name: str(value).lower() if isinstance(value, bool) else value for name, value in params.items()}
        for _ in back_off():
            try:
                if raw:
                    return self._unparsed(method, url, query, body, seconds)
                return self.client.transport.perform_request(
                    method,
                    url,
                    params=query | {"request_timeout": min(self._time_limit or seconds, seconds)},
                    body=body,
                    headers=headers,
                )
            except opensearchpy.TransportError as error:
                failure = self._explained(error, f"{method} {unquote(url)}")
                if self._time_limit or not retry or error.status_code not in BUSY or _is_blocked(error):
                    break
            except opensearchpy.SerializationError:
                failure = self._not_an_engine()
                break
        raise failure

    def find(self, *path: str, **params: object) -> Json:
        """Sends a GET, and gives an empty answer for what doesn't exist."""
        return self._unless_absent("GET", path, params)

    def delete(self, *path: str, **params: object) -> None:
        """Deletes something, if it exists."""
        self._unless_absent("DELETE", path, params)

    def _unparsed(self, method: str, url: str, query: Json, body: object, seconds: float) -> str:
        connection = self.client.transport.get_connection()
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        _, _, text = connection.perform_request(method, url, query, sent, timeout=seconds)
        return str(text)

    def _unless_absent(self, method: str, path: tuple[str, ...], params: Json) -> Json:
        try:
            answer = self.request(method, *path, **params)
        except EngineError as error:
            if error.status == 404:
                return {}
            raise
        if not isinstance(answer, dict):
            raise self._not_an_engine()
        return answer

    def _not_an_engine(self) -> DssmError:
        return InvalidInput(f"What answers at {self.address} is not a search engine. Check `url`.")

    def _explained(self, error: opensearchpy.TransportError, call: str) -> DssmError:
        if isinstance(error, opensearchpy.SSLError):
            return InvalidInput(
                f"TLS with {self.address} failed: {error.error}. For a private CA, set DSSM_CA_CERT; for a client "
                "certificate, DSSM_CLIENT_CERT and DSSM_CLIENT_KEY."
            )
        if isinstance(error, opensearchpy.ConnectionTimeout):
            return Unavailable(f"{self.address} did not answer {call} in time. Check its load, and run this again.")
        if isinstance(error, opensearchpy.ConnectionError):
            return Unavailable(
                f"No search engine answers at {self.address}. Check `url` or DSSM_URL, and http against https; "
                "or start a local one with: `LocalNode()`"
            )
        status = int(error.status_code)
        cause = reason(error.info or error.error)[:500].rstrip(".")
        refusal = f"{self.address} refused {call} with status {status}: {cause}."
        if "unrecognized parameter: [search_pipeline]" in cause:  # Amazon's service can hide its version.
            return Unsupported(TOO_OLD)
        if _is_blocked(error):
            return EngineError(refusal, status, blocked=True)
        if status == 401:
            return NotPermitted(f"{self.address} wants valid credentials. Set DSSM_USER and DSSM_PASSWORD.", status)
        if status == 403:
            advice = "docs/operations.md lists each command's privileges."
            return NotPermitted(f"{call} is not permitted: {cause}. {advice}", status)
        return Busy(refusal, status) if status in BUSY else EngineError(refusal, status)


def _is_blocked(error: opensearchpy.TransportError) -> bool:
    """A block with status 503 is the cluster's own, while it elects a manager."""
    return "cluster_block_exception" in str(error.error) and error.status_code != 503
