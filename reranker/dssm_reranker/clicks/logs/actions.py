"""What each action in a log counts as, and what it is worth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from dssm_encoder.progress import Progress
from dssm_reranker.data.database import Database, sql_string
from dssm_reranker.data.places import File
from dssm_reranker.errors import InvalidInput

_NAMES = {
    "impression": ("result_impression", "view_item_list", "content_impression", "product_list_viewed"),
    "click": (
        *("clicked", "item_click", "item_clicked", "result_click", "result_clicked", "product_click"),
        *("product_clicked", "click_through", "search_click", "search_result_click", "select_item"),
        *("search_result_clicked", "search_clicked", "link_click", "visit_page"),
    ),
    "add_to_cart": ("cart", "added_to_cart", "add_to_basket", "product_added"),
    "purchase": ("buy", "order", "conversion", "order_completed"),
    "search": (
        *("query", "searched", "site_search", "search_performed", "search_submitted", "products_searched"),
        *("view_search_results", "search_result_page"),
    ),
    "ignore": (),
}
"""For each kind of action, its other names."""
_WEIGHTS = {"click": 1, "add_to_cart": 2, "purchase": 3}
"""In clicks. Whoever buys has clicked, so each includes the 1 of its click."""
_COUNTS = {"impression": "shown", "click": "clicks", "add_to_cart": "carts", "purchase": "purchases"}
"""The column of `events` that each kind adds to."""
_MIN_WEIGHT = 0.01
_MAX_WEIGHT = 1000
_SEPARATORS = " _-"

Meanings = Mapping[str, str | float]
"""For the name of an action: its kind, its weight, or both, as in `"purchase:5"`."""


@dataclass(frozen=True)
class Action:
    """What an action counts as, and how many clicks it is worth."""

    kind: str
    weight: float


class Actions:
    """The usual names of actions, together with a tool's and the user's own."""

    def __init__(self, meanings: Meanings) -> None:
        """Raises `InvalidInput` for a meaning that is no kind and no weight."""
        self._by_key: dict[str, Action] = {}
        for kind, names in _NAMES.items():
            for name in (kind, *names):
                self._by_key[_key(name)] = Action(kind, _WEIGHTS.get(kind, 0))
        for name, meaning in meanings.items():
            self._by_key[_key(name)] = self._parse(name, str(meaning))

    def is_known_sql(self, key: str) -> str:
        """Returns the SQL condition that an action has a meaning. Here and below, `key` is from `action_key_sql`."""
        return self.is_of_kind_sql(key, *_NAMES)

    def is_of_kind_sql(self, key: str, *kinds: str) -> str:
        keys = [sql_string(name) for name, action in self._by_key.items() if action.kind in kinds]
        return f"coalesce({key} IN ({', '.join(keys)}), false)" if keys else "false"

    def counts_sql(self, key: str, times: str = "1") -> dict[str, str]:
        """Returns the SQL for `shown`, `clicks`, `carts`, `purchases` and `earned`, of an action done some `times`."""
        counts = {count: f"{self.is_of_kind_sql(key, kind)}::INTEGER * {times}" for kind, count in _COUNTS.items()}
        cases = [f"WHEN {sql_string(name)} THEN {one.weight}" for name, one in self._by_key.items() if one.weight]
        weight = f"CASE {key} {' '.join(cases)} ELSE 0 END" if cases else "0"
        return counts | {"earned": f"({weight})::DOUBLE * {times}"}

    def earned_sql(self, clicks: str, carts: str, purchases: str) -> str:
        """Returns the SQL for what a result earned, in a row that has a column for each count."""
        cart_credit = max(self._by_key[_key("add_to_cart")].weight - 1, 0)
        purchase_credit = max(self._by_key[_key("purchase")].weight - 1, 0)
        return f"greatest({clicks}, {carts}, {purchases}) + {cart_credit} * {carts} + {purchase_credit} * {purchases}"

    def note_unknown(self, db: Database, rows: str, path: File, progress: Progress) -> None:
        """Names the commonest unknown values of `action` in the SQL `rows`, since one may be the word for a click."""
        commonest = db.execute(f"""
            SELECT action, count(*) AS events FROM {rows} GROUP BY action
            HAVING action IS NOT NULL AND NOT {self.is_known_sql(action_key_sql("action"))}
            ORDER BY events DESC, action LIMIT 5
        """).fetchall()
        if commonest:
            names = ", ".join(f"{action[:40]!r} ({events:,})" for action, events in commonest)
            progress.note(
                f"{path.name} has actions that count for nothing: {names}. "
                'If one is a click on a result, add `actions={"NAME": "click"}`.'
            )

    def _parse(self, name: str, meaning: str) -> Action:
        kinds = {_key(kind): kind for kind in _NAMES}
        kind_name, _, weight = meaning.partition(":")
        kind = kinds.get(_key(kind_name))
        if kind and not weight:
            return Action(kind, _WEIGHTS.get(kind, 0))
        if kind is None:
            # A weight alone keeps the kind of an action that has one.
            known = self._by_key.get(_key(name))
            kind = known.kind if known and known.weight else "click"
            weight = meaning

        number = _number_or_nan(weight)
        if number == 0:
            return Action("ignore", 0)
        if kind not in _WEIGHTS or not _MIN_WEIGHT <= number <= _MAX_WEIGHT:
            raise InvalidInput(
                f"`actions` has {meaning!r} for {name}. Give a kind ({', '.join(_NAMES)}), a weight from "
                f"{_MIN_WEIGHT} to {_MAX_WEIGHT:,} clicks, or both, as in purchase:5."
            )
        return Action(kind, number)


def action_key_sql(name: str) -> str:
    """Returns the SQL for the form in which an action's name is compared, so that addToCart is add_to_cart."""
    key = f"lower({name})"
    for separator in _SEPARATORS:
        key = f"replace({key}, '{separator}', '')"
    return key


def _key(name: str) -> str:
    return name.lower().translate(str.maketrans("", "", _SEPARATORS))


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
