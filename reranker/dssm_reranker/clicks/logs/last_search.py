"""Joins each event that names no search to the one that it followed."""

from dssm_reranker.data.database import Database, count_rows

_SESSION = "INTERVAL 30 MINUTES"

_ADOPT = """
UPDATE events SET id = found.search.id, query = found.search.query, unjoined = false
FROM ({found}) AS found WHERE events.rowid = found.place AND found.search IS NOT NULL
"""

# A page's events are often sent together, in any order. Other events of one time are taken in their file's order.
_AFTER_A_SEARCH = f"""
WITH marked AS (
    SELECT *, rowid AS place,
        query IS NOT NULL OR (doc IS NULL AND shown + clicks + carts + purchases = 0) AS is_search,
        CASE WHEN is_search THEN {{id: id, query: query, time: time}} END AS own
    FROM events WHERE client IN (SELECT client FROM events WHERE unjoined)
),
followed AS (
    SELECT *, last_value(own IGNORE NULLS) OVER so_far AS latest,
        -- A page's impressions may be logged before its search.
        CASE WHEN shown > 0 AND page IS NOT NULL AND min(query) OVER same_page = max(query) OVER same_page
            THEN min(own) OVER same_page END AS only
    FROM marked
    WINDOW same_page AS (PARTITION BY client, page),
        so_far AS (PARTITION BY client, page ORDER BY time, NOT is_search AND (page IS NOT NULL OR shown > 0), place)
)
SELECT place, coalesce(latest, followed.only) AS search FROM followed
WHERE unjoined AND NOT is_search AND (
    page IS NOT NULL
    -- Dates alone don't say which search was the last.
    OR shown + clicks > 0 AND time <= latest.time + {_SESSION} AND greatest(time, latest.time) <> time::DATE
)
"""

# A basket holds what was found in any way, and long before.
_AFTER_A_CLICK = """
SELECT sale.place, {id: click.id, query: click.query} AS search
FROM (SELECT *, rowid AS place FROM events WHERE unjoined AND carts + purchases > 0) AS sale
    ASOF JOIN (FROM events WHERE clicks > 0 AND NOT unjoined) AS click
    ON sale.client = click.client AND sale.doc = click.doc AND sale.time >= click.time
"""


def join_to_last_searches(db: Database) -> None:
    """Gives a click or an impression its client's last search: on the same page, or else within half an hour.

    A cart or a purchase that is left over goes to the search in which that client last clicked the document.
    """
    if count_rows(db, "(FROM events WHERE unjoined AND client IS NOT NULL LIMIT 1)"):
        for found in (_AFTER_A_SEARCH, _AFTER_A_CLICK):
            db.execute(_ADOPT.format(found=found))
