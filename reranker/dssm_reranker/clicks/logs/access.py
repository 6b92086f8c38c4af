"""Finds the searches among a web server's requests, and the clicks: the documents that were opened from one."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.options import Logs, Read
from dssm_reranker.clicks.logs.requests import Requests, requests_of_table, sift_lines
from dssm_reranker.clicks.logs.times import time_sql
from dssm_reranker.clicks.logs.urls import UrlPattern, host_sql, is_asset_sql, without_host_sql
from dssm_reranker.data.database import Database, count_rows, delete_rows, read_column, sql_string
from dssm_reranker.data.places import File
from dssm_reranker.data.tables import Layout
from dssm_reranker.errors import InvalidInput

URL_ADVICE = (
    'Say what your pages\' URLs look like, as in `search_url="/search?q={query}"` and `document_url="/product/{id}"`.'
)

_PSEUDONYMS = 2**24
"""So few that some 256 IPv4 addresses have each one. Not even who has the salt can tell which of them it was."""
_BROWSERS_OF_A_PROXY = 10
_PRIVATE_ADDRESS = r"^(unix:|-$|::1$|f[cde]..:|(::ffff:)?(10|127|192\.168|172\.(1[6-9]|2\d|3[01]))\.)"
_PATTERNS_AT_ONCE = 100
"""With more, the regular expression is too large for the fast way of matching."""
_FEWEST_TO_CHECK = 20
_TOO_MANY_CLICKS = 4

# A temporary table is spared the time that it takes to compress one.
_VISITS = """
CREATE OR REPLACE TEMP TABLE visits AS
SELECT is_broken, timestamp, user_agent, {address} AS address, is_search, if(is_search, NULL, {site}) AS site,
    {query} AS query, if(is_search, NULL, {document}) AS doc, {context} AS context, referrer IS NULL AS lacks_referrer
FROM (
    SELECT *, {is_search} AS is_search, if(is_search, path, referring_path) AS search_path
    FROM ({requests})
)
WHERE is_broken OR is_search OR {is_click}
"""

# A search and its clicks are tied by their text, since no request has a search's id.
_EVENTS = f"""
INSERT INTO events BY NAME
WITH known AS (
    SELECT *, user_agent IN (FROM crawlers) IS TRUE AS robot, address IN (FROM proxies) IS NOT FALSE AS is_shared,
        (hash(concat_ws(' ', $salt, address, user_agent)) & {_PSEUDONYMS - 1})::VARCHAR AS pseudonym,
        {{time}} AS time
    FROM visits WHERE NOT is_broken AND (is_search OR doc IS NOT NULL)
)
SELECT hash(concat_ws(' ', pseudonym, robot, date_trunc(if(is_shared, 'hour', 'day'), time), context, as_query(query)))
        AS id,
    hash('requests') AS origin, if(robot OR is_shared, NULL, pseudonym) AS client,
    query, time, doc, site, robot, context, (NOT is_search)::INTEGER AS clicks, (NOT is_search)::INTEGER AS earned
FROM known WHERE time IS NOT NULL
"""

_PROXIES = f"""
CREATE OR REPLACE TABLE proxies AS
SELECT address FROM visits ANTI JOIN crawlers USING (user_agent) WHERE regexp_matches(address, '{_PRIVATE_ADDRESS}')
GROUP BY address HAVING count(DISTINCT user_agent) >= {_BROWSERS_OF_A_PROXY}
"""

# Another site may have the same path for its searches, but those are not in this log. A cache may hide most of ours.
_SITES = """
SELECT site, count(*) AS clicks, 10 * count(*) FILTER (searched <= time) >= count(*) AS is_own
FROM events LEFT JOIN (SELECT id, min(time) AS searched FROM events WHERE doc IS NULL GROUP BY id) USING (id)
WHERE site IS NOT NULL AND NOT robot GROUP BY site
"""


def read_access_logs(
    db: Database, files: Mapping[File, Path], tables: Sequence[Layout], logs: Logs, progress: Progress
) -> list[Read]:
    """Adds the searches and clicks in some files of lines, and in some tables of requests, to `events`.

    `files` has where each one's content is. Raises `InvalidInput` if a whole log has no click that can be trusted.
    """
    first = next(iter(files)) if files else tables[0].source.path
    if not (logs.search_url and logs.document_url):
        raise InvalidInput(f"{first} is a web server's log. {URL_ADVICE}")
    search, document = UrlPattern.parse(logs.search_url, "query"), UrlPattern.parse(logs.document_url, "id")
    context = logs.columns.get("context", "")
    columns = {"query": search.text, "doc_id": document.text, "client_id": "address", "timestamp": "time"}
    columns |= {"context": context} if search.has(context) else {}

    forms, lengths = sift_lines(db, files, search.literal, logs.columns)
    for layout in tables:
        form, table = requests_of_table(db, layout, logs.columns)
        forms.append(form)
        lengths[layout.source.path] = count_rows(db, table)
    for form in forms:
        _check_fields(first, form.columns)
        columns |= form.columns

    if forms:
        requests = _answered_requests_sql(forms)
        db.execute(_visits_sql(requests, search, document, context))
        _add_to_events(db, first, logs, progress)
        if not logs.is_partial:
            _check_clicks(db, first, requests, search, document)
        db.execute("DROP TABLE visits; DROP TABLE proxies")
    elif not logs.is_partial:
        raise _no_search(first, search)
    return [Read(str(file), {"requests": length}, columns, []) for file, length in lengths.items()]


def drop_other_sites(db: Database, progress: Progress) -> None:
    """Deletes the clicks that came from another site's searches."""
    others = f"SELECT site FROM ({_SITES}) WHERE NOT is_own ORDER BY clicks DESC, site"
    sites = read_column(db, f"{others} LIMIT 3")
    if sites:
        delete_rows(db, "events", f"site IN ({others})")
        progress.note(f"Visits from searches at {', '.join(sites)} are left out, as the log doesn't have those.")


def _check_fields(first: File, columns: Mapping[str, str]) -> None:
    """The combined format has no names for its fields."""
    for role, field in (("url", "cs-uri-stem"), ("referrer", "cs(Referer)"), ("timestamp", "time")):
        if columns and role not in columns and not (role == "timestamp" and "date" in columns):
            raise InvalidInput(f"{first}, or a log beside it, has no {role}. Have the server log {field}.")


def _answered_requests_sql(forms: Sequence[Requests]) -> str:
    """A redirect counts, since a document's URL may lead on to one that doesn't have its id."""
    requests = " UNION ALL BY NAME ".join(f"({form.sql})" for form in forms)
    return f"""
        SELECT *, {without_host_sql("url")} AS path, {without_host_sql("referrer")} AS referring_path FROM ({requests})
        WHERE is_broken OR coalesce(method, 'GET') = 'GET' AND coalesce(status[1], '2') IN ('2', '3')
    """


def _visits_sql(requests: str, search: UrlPattern, document: UrlPattern, context: str) -> str:
    host = host_sql("referrer")
    is_click = f"{document.matches_sql('path')} AND {search.matches_sql('referring_path')}"
    return _VISITS.format(
        requests=requests,
        is_search=search.matches_sql("path"),
        is_click=f"({is_click} AND {search.is_host_sql(host)})" if search.host else f"({is_click})",
        address=_address_sql(),
        site="NULL::VARCHAR" if search.host else host,
        query=search.value_sql("search_path", "query"),
        document=document.value_sql("path", "id"),
        context=search.value_sql("search_path", context) if search.has(context) else "NULL::VARCHAR",
    )


def _address_sql() -> str:
    """Behind a proxy, the client is the first that it forwards for. Some write an address with its port."""
    forwarded = "split_part(forwarded_for, ',', 1)"
    is_an_address = rf"regexp_full_match({forwarded}, '(?i)[\[\da-f]*[.:][\da-f]*[.:][\da-f.:\]]+')"
    address = f"if({is_an_address}, {forwarded}, address)"
    return rf"if(contains({address}, ':'), regexp_replace({address}, '^([\d.]+|\[.*\]):\d+$', '\1'), {address})"


def _add_to_events(db: Database, first: File, logs: Logs, progress: Progress) -> None:
    _list_crawlers(db)
    db.execute(_PROXIES)
    if count_rows(db, "proxies"):
        progress.note(
            "The log has a proxy's address in place of its clients', so a bot is known only by its user agent. "
            "Have the server log X-Forwarded-For."
        )

    time = time_sql(db, "(FROM visits WHERE NOT is_broken)", first, logs.dates)
    [(added,)] = db.execute(_EVENTS.replace("{time}", time), {"salt": logs.salt}).fetchall()
    unread = count_rows(db, "visits") - added
    if unread and 2 * count_rows(db, "visits WHERE lacks_referrer") > unread + added:
        raise InvalidInput(f"{first} has no referrers, which tell where a click came from. Log the combined format.")
    if unread:
        progress.note(f"{unread:,} requests in the web server's log are cut short or malformed, and are left out.")


def _list_crawlers(db: Database) -> None:
    """Makes the table `crawlers`, of user agents. A log may have a space as %20 or as a plus sign."""
    patterns = (crawler["pattern"] for crawler in CRAWLER_USER_AGENTS_DATA)
    groups = iter(lambda: "|".join(islice(patterns, _PATTERNS_AT_ONCE)), "")
    is_listed = " OR ".join(f"regexp_matches(agent, {sql_string(group)})" for group in groups)
    db.execute(f"""
        CREATE OR REPLACE TABLE crawlers AS
        SELECT user_agent FROM (
            SELECT user_agent, replace(replace(user_agent, '%20', ' '), '+', ' ') AS agent
            FROM (SELECT DISTINCT user_agent FROM visits)
        )
        WHERE agent IN ('', '-') OR is_robot(agent) OR {is_listed}
    """)


def _check_clicks(db: Database, first: File, requests: str, search: UrlPattern, document: UrlPattern) -> None:
    if not count_rows(db, "visits WHERE doc IS NOT NULL"):
        if not count_rows(db, "visits WHERE is_search"):
            raise _no_search(first, search)
        opened = f"""
            SELECT split_part(path, '?', 1) AS page FROM ({requests})
            WHERE {search.matches_sql("referring_path")} AND NOT {search.matches_sql("path")}
                AND NOT {is_asset_sql("path")}
            GROUP BY page ORDER BY count(*) DESC, page LIMIT 5
        """
        pages = ", ".join(page[:80] for page in read_column(db, opened))
        advice = f"These were: {pages}. Correct `document_url`." if pages else "Check your site's Referrer-Policy."
        raise InvalidInput(f"In {first}, no page like {document.text} was opened from {search.text}. {advice}")

    sites = db.execute(f"SELECT site, is_own FROM ({_SITES}) ORDER BY is_own DESC, clicks DESC LIMIT 1").fetchall()
    if sites and not sites[0][1]:
        raise InvalidInput(
            f"{first} has clicks from searches at {sites[0][0]}, but hardly any of those searches. If that is your "
            f'site, name it, as in `search_url="https://{sites[0][0]}{search.text}"`.'
        )

    sizes = (
        "SELECT count(DISTINCT doc) AS size FROM events WHERE origin = hash('requests') AND clicks > 0 AND NOT robot"
    )
    [(searches, median)] = db.execute(f"SELECT count(*), median(size) FROM ({sizes} GROUP BY id)").fetchall()
    if searches >= _FEWEST_TO_CHECK and median >= _TOO_MANY_CLICKS:
        raise InvalidInput(
            f"In {first}, most searches open {median:.0f} documents or more, which can't all be clicks. If your "
            "results page fetches them in advance, leave those requests out of the log."
        )


def _no_search(first: File, search: UrlPattern) -> InvalidInput:
    return InvalidInput(f"{first} has no request like {search.text}. Correct `search_url`.")
