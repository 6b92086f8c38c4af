"""Generated weeks of traffic for the catalogue, in which each query's users want one of its first hits."""

import csv
import json
import random
from datetime import datetime, timedelta

from support import CATALOGUE, ids, match

TEXTS = sorted({" ".join(source["title"].split()[::2]) for source in CATALOGUE.values()})
START = datetime(2026, 3, 2)
_COLUMNS = ("timestamp", "client_id", "query_id", "query", "position", "doc_id", "clicked")


class Weeks:
    """A folder with a dssm.toml, to whose logs weeks are added. Users are shown `pages`, which start as BM25's."""

    def __init__(self, shop, folder, search=lambda text: {"query": match(text)}):
        self.shop, self.folder, self.config = shop, folder, folder / "dssm.toml"
        self.search = search
        self.pages = {text: ids(shop.bm25(**search(text))) for text in TEXTS}
        self.wanted = {text: page[1 + number % 4] for number, (text, page) in enumerate(self.pages.items())}
        (folder / "logs").mkdir()
        (folder / "query.json").write_text(json.dumps(search("%SearchText%")))
        self.config.write_text(f'index = "{shop.name}"\nfields = ["title", "description"]\nlogs = ["logs/*.csv"]\n')

    def searches(self, week, count=2100, texts=TEXTS):
        """Each is a list of rows. The first texts are the busiest."""
        draws = random.Random(week)
        for number in range(count):
            [text] = draws.choices(texts, [1 / (rank + 3) for rank in range(len(texts))])
            time = START + timedelta(weeks=week - 1 + number / count)
            search = [time.isoformat(" ", "seconds"), f"u{draws.randrange(2500)}", f"{week}-{number}", text]
            rows = []
            for position, id in enumerate(self.pages[text], 1):
                attraction = 0.9 if id == self.wanted[text] else 0.02
                rows.append([*search, position, id, int(draws.random() < attraction / position**0.7)])
            yield rows

    def write(self, week, searches=None):
        with (self.folder / f"logs/week-{week}.csv").open("w", newline="") as file:
            rows = [row for search in searches or self.searches(week) for row in search]
            csv.writer(file).writerows([_COLUMNS, *rows])
        return self

    def served(self):
        return {text: ids(self.shop.search(**self.search(text))) for text in TEXTS}

    def first_hits(self):
        return {text: page[0] for text, page in self.served().items()}


def with_clicks(rows, clicks):
    return [[*row[:-1], int(click)] for row, click in zip(rows, clicks, strict=True)]


def neighbouring_tile(searches):
    return [with_clicks(rows, [0, *(row[-1] for row in rows[:-1])]) for rows in searches]


def shuffled_clicks(searches):
    draws = random.Random(0)
    return [with_clicks(rows, draws.sample([row[-1] for row in rows], len(rows))) for rows in searches]


def no_clicks(searches):
    return [with_clicks(rows, [0] * len(rows)) for rows in searches]


def other_ids(searches):
    return [[[*row[:5], f"sku-{row[5]}", row[6]] for row in rows] for rows in searches]


def flood(searches):
    """Each bot searches once, and clicks the last result of one query."""
    searches = list(searches)
    bots = []
    for rows in (rows for rows in searches if rows[0][3] == TEXTS[0]):
        for copy in range(3):
            renamed = [[row[0], f"bot-{row[2]}-{copy}", f"{row[2]}-{copy}", *row[3:]] for row in rows]
            bots.append(with_clicks(renamed, [row is rows[-1] for row in rows]))
    return searches + bots


def a_twentieth(searches):
    return list(searches)[::20]
