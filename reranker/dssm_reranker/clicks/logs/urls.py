"""Turns a pattern such as `/search?q={query}` into the SQL that matches a URL, and takes values from it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from dssm_reranker.data.database import sql_string
from dssm_reranker.errors import InvalidInput

_WILDCARD = re.compile(r"(\{\w+(?::path)?\}|\*\*?)")
_ASSET = r"(?i)\.(avif|css|gif|ico|jpe?g|js|json|mp4|png|svg|webp|woff2?)$"
_EXAMPLES = {"query": ("search_url", "/search?q={query}"), "id": ("document_url", "/product/{id}")}


@dataclass(frozen=True)
class UrlPattern:
    """The URLs of one kind of page. Its methods take the SQL for a URL that has no scheme and no host."""

    text: str
    host: str
    """It is empty if the pattern starts with its path."""
    path: str
    parameters: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, text: str, needed: str) -> "UrlPattern":
        """Raises `InvalidInput` unless the pattern has the `needed` placeholder, in a part that a server sees."""
        parts = urlsplit(text if text.startswith("/") or "://" in text else f"//{text}")
        pairs = [pair.partition("=") for pair in parts.query.split("&") if pair]
        pattern = cls(text, parts.netloc, parts.path or "/", tuple((name, value) for name, _, value in pairs))
        if not pattern.has(needed):
            option, example = _EXAMPLES[needed]
            raise InvalidInput(f"`{option}` needs {{{needed}}} in its path or in a parameter, as in {example}.")
        return pattern

    @property
    def literal(self) -> str:
        """Some text, in lower case, that each such URL has however it is encoded."""
        fixed = [*_WILDCARD.split(self.path.rstrip("/"))[::2], *(f"{name}=" for name, _ in self.parameters)]
        runs: list[str] = re.findall(r"[a-z0-9/=]*", unquote(" ".join(fixed)).lower())
        return max(runs, key=len)

    def has(self, placeholder: str) -> bool:
        return any(_has(part, placeholder) for part in (self.path, *(value for _, value in self.parameters)))

    def matches_sql(self, url: str) -> str:
        """Returns the SQL condition that a URL is such a page. A picture that has the page's name is not."""
        conditions = [f"regexp_matches({url}, {sql_string(regex)})" for _, regex in self._regexes(None)]
        if not re.search(_ASSET, self.path) and not _has(self.path, "query"):  # People search for node.js.
            conditions.append(f"NOT {is_asset_sql(url)}")
        return f"coalesce({' AND '.join(conditions)}, false)"

    def value_sql(self, url: str, placeholder: str) -> str:
        """Returns the SQL for a placeholder's text. It is NULL if that is empty, or not UTF-8."""
        part, regex = next(pair for pair in self._regexes(placeholder) if _has(pair[0], placeholder))
        value = f"regexp_extract({url}, {sql_string(regex)}, 1)"
        if placeholder == "query" or part != self.path:
            value = f"replace({value}, '+', ' ')"
        return f"nullif(try(url_decode({value})), '')"

    def is_host_sql(self, host: str) -> str:
        """Returns the SQL condition that a value of `host_sql` is the pattern's host."""
        bare = self.host.lower().removeprefix("www.").partition(":")[0]
        return f"regexp_full_match({host}, {sql_string(_regex(bare, None, '[^.]'))})"

    def _regexes(self, captured: str | None) -> Iterator[tuple[str, str]]:
        """Yields the path and each parameter's value, with a regular expression that finds it in a URL."""
        path = _regex(self.path.rstrip("/"), captured, "[^/?#;]")
        yield self.path, f"(?i)^{path}/?(?:[;?#]|$)"
        for name, value in self.parameters:
            equals = "=" if value else "=?"
            yield value, f"(?i)[?&]{_regex(name, None, '')}{equals}{_regex(value, captured, '[^&#]')}(?:[&#]|$)"


def host_sql(url: str) -> str:
    """Returns the SQL for a whole URL's host, with no port and no www."""
    return f"regexp_replace(split_part(lower(split_part({url}, '/', 3)), ':', 1), '^www[.]', '')"


def without_host_sql(url: str) -> str:
    """Returns the SQL for a URL from its path on."""
    return f"if(starts_with({url}, '/'), {url}, regexp_replace({url}, '^[a-zA-Z]+://[^/?]*/?', '/'))"


def is_asset_sql(url: str) -> str:
    """Returns the SQL condition that a URL is of something that a page loads, such as a picture."""
    return f"regexp_matches(split_part({url}, '?', 1), {sql_string(_ASSET)})"


def _has(part: str, placeholder: str) -> bool:
    return f"{{{placeholder}}}" in part or f"{{{placeholder}:path}}" in part


def _regex(part: str, captured: str | None, character: str) -> str:
    """The placeholder that is `captured` takes as little as it can, so that `{slug}-{id}` splits at the last hyphen."""
    pieces = []
    for number, piece in enumerate(_WILDCARD.split(part)):
        one = "[^?#]" if piece == "**" or piece.endswith(":path}") else character
        if number % 2 == 0:
            pieces.append("".join(map(_raw_or_encoded, unquote(piece))))
        elif captured and _has(piece, captured):
            pieces.append(f"({one}*?)")
        else:
            pieces.append(f"{one}*")
    return "".join(pieces)


def _raw_or_encoded(character: str) -> str:
    encoded = quote(character, safe="")
    raw = rf"\x{{{ord(character):x}}}"
    return re.escape(character) if encoded == character else f"(?:{raw}|{encoded})"
