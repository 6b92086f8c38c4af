"""What logs call their columns: the usual names, and those that mean something only in one tool's export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dssm_reranker.clicks.logs.actions import Meanings
from dssm_reranker.data.headers import Roles, header_key, match_roles
from dssm_reranker.errors import InvalidInput

ROLES = {
    "query_id": ("query_id", "search_id", "request_id"),
    "client_id": ("client_id", "user_pseudo_id", "user_token", "user_id", "visitor_id", "session_id"),
    "query": (
        *("query", "user_query", "query_text", "search_term", "search_query", "search_keyword", "keyword"),
        *("search_terms", "search_text", "search_string", "terms"),
    ),
    "doc_id": (
        *("doc_id", "document_id", "object_id", "product_id", "item_id", "object_ids", "items.item_id"),
        *("content_piece", "event_attributes.object.object_id", "article_id", "result_id", "element_id"),
    ),
    "position": (
        *("position", "rank", "ordinal", "avg_position", "average_position", "positions", "item_list_index"),
        *("item_list_position", "items.item_list_index", "event_attributes.position.ordinal"),
    ),
    "clicked": ("clicked", "click", "is_click", "is_clicked", "was_clicked", "has_click"),
    "clicks": (
        *("clicks", "click_count", "num_clicks", "total_clicks", "items_clicked_in_list", "item_list_click_events"),
        *("item_list_clicks", "content_interactions", "nb_interactions"),
    ),
    "impressions": (
        *("impressions", "impression_count", "items_viewed_in_list", "item_list_view_events", "item_list_views"),
        *("nb_impressions", "views"),
    ),
    "carted": ("carted", "cart", "carts", "add_to_cart", "added_to_cart", "add_to_carts", "items_added_to_cart"),
    "purchased": (
        *("purchased", "purchase", "purchases", "converted", "conversion", "conversions", "orders"),
        "items_purchased",
    ),
    "revenue": ("revenue", "item_revenue", "items.item_revenue", "purchase_revenue", "order_value"),
    "action": ("action", "action_name", "event_action", "event_type", "event_name", "event"),
    "count": ("event_count", "count", "events", "total_events", "nb_events"),
    "hits": ("hit_ids", "search.results.items.document.id"),
    "page": (
        *("page_location", "event_params.page_location", "page_view_id"),
        "contexts_com_snowplowanalytics_snowplow_web_page_1.id",
    ),
    "page_number": ("search.page.current",),
    "page_size": ("search.page.size",),
    "timestamp": (
        *("timestamp", "event_timestamp", "time", "datetime", "date", "event_date", "event_time", "signal_time"),
        *("derived_tstamp", "collector_tstamp", "original_timestamp"),
    ),
    "user_agent": ("user_agent", "user_agent.original", "raw_user_agent", "context.user_agent"),
    "experiment": ("experiment", "dssm_experiment"),
    "arm": ("arm", "dssm_arm", "variant"),
    "team": ("team", "dssm_team"),
    "context": (),
}
REQUEST_ROLES = {
    "url": (
        *("url.original", "request_uri", "client_request_uri", "request_url", "cs-uri", "cs-uri-stem", "url", "uri"),
        *("url.path", "path", "request_path", "request"),
    ),
    "parameters": ("cs-uri-query", "url.query", "query_string", "args"),
    "referrer": (
        *("cs(Referer)", "cs(Referrer)", "http_referer", "http_referrer", "client_request_referer", "request_referer"),
        *("referer", "referrer"),
    ),
    "address": ("c-ip", "client_ip", "remote_addr", "remote_ip", "source.ip", "source.address", "client_host", "ip"),
    "forwarded_for": ("x-forwarded-for", "cs(X-Forwarded-For)", "http_x_forwarded_for"),
    "user_agent": (
        *("cs(User-Agent)", "http_user_agent", "client_request_user_agent", "request_user_agent"),
        *ROLES["user_agent"],
    ),
    "method": ("cs-method", "request_method", "client_request_method", "method"),
    "status": ("sc-status", "edge_response_status", "downstream_status", "status", "status_code"),
    "timestamp": ("timestamp", "time_iso8601", "time_local", "edge_start_timestamp", "time", "ts"),
    "date": ("date", "date-local"),
}
"""The columns of a web server's log."""
_DEVICE_IDS = ("anonymous_id", "distinct_id", "domain_userid", "device_id", "user")
"""These tell the clients apart who have no other id, since they have not signed in."""
_ANYWHERE = {
    "query": tuple(name for name in ROLES["query"] if name != "keyword"),
    "doc_id": ROLES["doc_id"],
    **{role: (f"dssm_{role}",) for role in ("experiment", "arm", "team")},
}
"""These names have their meaning at any depth."""
_BESIDE = {
    **{role: ROLES[role] for role in ("query_id", "client_id", "user_agent")},
    "position": ("position", "positions"),
    "timestamp": ("timestamp", "time"),
}
"""These have it beside the query or the document. Elsewhere, a position may be a user's job."""
_OF_A_SIGNAL = {"target": ("target",), "action": ("type", "signal_type")}
"""A signal's target is a search's query text, or else a document."""
TRUE = ("true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero")
FALSE = ("false", "f", "no", "n", "falsch", "faux", "falso")


@dataclass(frozen=True)
class Tool:
    """How one tool's export differs from a plain table."""

    signs: Sequence[Sequence[str]] = ()
    """A file is this tool's if it has all the headers of any one of these."""
    headers: Roles = field(default_factory=dict)
    """For a role, the header that takes the place of its usual ones, and perhaps another for rows that lack it."""
    actions: Meanings = field(default_factory=dict)
    placeholders: Sequence[str] = ("(not set)", "(other)", "(not provided)")
    """What it writes, in lower case, where it has no value or has merged rare ones. The usual ones are GA4's."""


ALGOLIA = Tool(
    signs=[("eventType", "objectIDs"), ("eventType", "objectID", "userToken")],
    headers={
        "action": ("eventSubtype", "eventType"),
        "query_id": ("queryID", "objectData.queryID"),
    },
    actions={"view": "impression"},
)
METARANK = Tool(
    signs=[("event", "id", "items.id"), ("event", "ranking", "item")],
    headers={
        "action": ("type", "event"),
        "query_id": ("ranking", "id"),
        "client_id": ("user", "session"),
        "query": ("fields.query",),
        "doc_id": ("item",),
        "hits": ("items.id",),
    },
    actions={"ranking": "search", "item": "ignore", "user": "ignore"},
)
MATOMO_VISITS = Tool(
    signs=[("actionDetails.type",)],
    headers={
        "action": ("actionDetails.eventAction", "actionDetails.type"),
        "client_id": ("visitorId",),
        "query": ("actionDetails.siteSearchKeyword",),
        "doc_id": ("actionDetails.eventName", "actionDetails.url"),
        "timestamp": ("actionDetails.timestamp",),
    },
)
MATOMO_REPORT = Tool(
    signs=[("Label", "Content Piece"), ("Label", "Event Name")],
    placeholders=("others", "content name not defined", "content piece not defined", "event name not defined"),
)
_TOOLS = (ALGOLIA, METARANK, MATOMO_VISITS, MATOMO_REPORT)


def roles_with(own_headers: Mapping[str, str]) -> Roles:
    """Returns `ROLES`, where each of the user's headers comes first for its own role, and stands for no other."""
    unknown = own_headers.keys() - ROLES.keys() - REQUEST_ROLES.keys()
    if unknown:
        raise InvalidInput(f"`headers` takes one of {', '.join(ROLES | REQUEST_ROLES)}, not {min(unknown)}.")
    taken = {header_key(header) for header in own_headers.values()}
    roles = {}
    for role, usual_headers in ROLES.items():
        own = [own_headers[role]] if role in own_headers else []
        roles[role] = own + [header for header in usual_headers if header_key(header) not in taken]
    return roles


def find_tool(headers: Sequence[str]) -> Tool:
    """Returns the tool that wrote a file with these headers, or else one that differs in nothing."""
    keys = set(map(header_key, headers))
    for tool in _TOOLS:
        if any(keys.issuperset(map(header_key, sign)) for sign in tool.signs):
            return tool
    return Tool()


def match_log_columns(headers: Sequence[str], tool: Tool, own_headers: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns each role's headers in a file: the user's if it is there, or else the tool's, or else a usual one."""
    usual = match_roles(headers, roles_with(own_headers))
    own = match_roles(headers, {role: [header] for role, header in own_headers.items()})
    columns = {}
    for role in ROLES:
        of_the_tool = match_roles(headers, {name: [name] for name in tool.headers.get(role, ())})
        if of_the_tool and role not in own:
            columns[role] = list(of_the_tool.values())
        else:
            columns[role] = [usual[role]] if role in usual else []

    _add_nested(columns, headers, has_own_client="client_id" in own)
    _add_target(columns, headers)

    # Beside an action, a count is of that action. By itself, it sums up a table of clicks.
    has_bare_count = "count" not in own and list(map(header_key, columns["count"])) == ["count"]
    if has_bare_count and not (columns["action"] or columns["clicked"] or columns["clicks"]):
        columns["clicks"], columns["count"] = columns["count"], []
    return columns


def match_request_columns(headers: Sequence[str], own_headers: Mapping[str, str]) -> dict[str, str]:
    """Returns the header of each role that a table of requests has."""
    roles = {role: [own_headers.get(role, names[0]), *names] for role, names in REQUEST_ROLES.items()}
    nested = {role: found[0] for role, names in roles.items() if (found := _nested(headers, names))}
    return nested | match_roles(headers, roles)


def _add_nested(columns: dict[str, list[str]], headers: Sequence[str], *, has_own_client: bool) -> None:
    """Gives the roles that have no column the fields that have their names, such as `properties.query`."""
    taken = {header for used in columns.values() for header in used}
    free = [header for header in headers if header not in taken]
    for role, names in _ANYWHERE.items():
        columns[role] = columns[role] or _nested(free, names)

    parents = {"", *(header.rpartition(".")[0] for header in columns["query"] + columns["doc_id"])}
    beside = [header for header in free if header.rpartition(".")[0] in parents]
    for role, names in _BESIDE.items():
        columns[role] = columns[role] or _nested(beside, names)
    if not has_own_client:
        columns["client_id"] += _nested(beside, _DEVICE_IDS)[:1]


def _add_target(columns: dict[str, list[str]], headers: Sequence[str]) -> None:
    signal = match_roles(headers, _OF_A_SIGNAL)
    if "target" in signal and all(columns[role] in ([], [signal["target"]]) for role in ("query", "doc_id")):
        columns["action"] = columns["action"] or ([signal["action"]] if "action" in signal else [])
        if columns["action"]:
            columns["query"] = columns["doc_id"] = [signal["target"]]


def _nested(headers: Sequence[str], names: Sequence[str]) -> list[str]:
    """Lists the fields that have the first of some names as their last part, as `properties.query` has.

    Each kind of event may keep it in another place. The least deep comes first.
    """
    by_name: dict[str, list[str]] = {}
    for header in sorted(headers, key=lambda header: header.count(".")):
        by_name.setdefault(header_key(header.rpartition(".")[2]), []).append(header)
    return next((by_name[key] for key in map(header_key, names) if key in by_name), [])
