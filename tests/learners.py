"""A learner that needs no node, and the traffic of a small shop for it to read."""

import csv
import io
import json
import os
import random
import time
from datetime import datetime, timedelta

from dssm_encoder.clicks.hashes import query_hash
from dssm_encoder.clicks.table import UNFADED, ClickTable
from dssm_encoder.text.alphabet import current_alphabet
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.data.database import temporary_database
from dssm_reranker.data.places import files_matching
from dssm_reranker.learning import learner, state
from dssm_reranker.learning.counting import count_clicks
from support import Notes

START = datetime(2026, 3, 2)
COLUMNS = ("timestamp", "client_id", "query_id", "query", "position", "doc_id", "clicked")


def without_a_node(monkeypatch):
    """The index has each document whose key starts with "p"."""

    def keys(cluster, target, names):
        return {name: name for name in names if name.startswith("p")}

    monkeypatch.setattr(learner, "find_keys", keys)
    monkeypatch.setattr(learner, "keys_of_log", keys)


class Reader:
    """Learns the files that a pattern matches in a folder, with a state of its own."""

    def __init__(self, folder, pattern="*", *, name="state", cluster=None, target=None, find_logs=None, **options):
        self.folder, self.pattern, self.options = folder, pattern, options
        self.cluster, self.target = cluster, target or learner.Selection("shop", [])
        self.file = folder.with_name(f"{folder.name}-{name}.duckdb")
        self.ledger, self.accepted, self.notes = None, None, Notes()
        self.find_logs = find_logs or (lambda: Logs(files_matching([str(self.folder / self.pattern)]), **self.options))

    def learn(self, *, force=False, left_out=()):
        reading = learner.Learner(
            self.cluster, self.target, self.find_logs(), current_alphabet, True, False, self.accepted, self.notes
        )
        with temporary_database() as db:
            if self.ledger and self.ledger.log and not force:
                ledger = self._resume(db)
            else:
                ledger = state.start(db, self.file, "")
                ledger.left_out = list(left_out)
            learnt = reading.learn(db, ledger, force=force)
        self.ledger = ledger
        return learnt

    def anew(self, pattern=None, **options):
        """Another reader, which has read all that is there at once."""
        other = Reader(self.folder, pattern or self.pattern, name="anew", cluster=self.cluster, **self.options)
        other.target, other.accepted = self.target, self.accepted
        other.learn(**options)
        return other

    def ask(self, question):
        with temporary_database() as db:
            self._resume(db)
            return question(db)

    def clients(self):
        """How many clients count for each query and document."""
        select = """
            SELECT words, key, sum(clients) FROM state.sums JOIN state.queries USING (query)
                ANTI JOIN state.held USING (query, tenant, key, day)
            WHERE speed = 0 AND NOT of_popularity GROUP BY ALL HAVING sum(clients) > 0
        """
        return {(words, key): count for words, key, count in self.ask(lambda db: db.execute(select).fetchall())}

    def table(self):
        speeds = self.ledger.calibration.speeds
        part = self.ask(lambda db: count_clicks(db, speeds, self.ledger.clock))
        return ClickTable([(part, UNFADED)], speeds=speeds)

    def ranking(self, text):
        return list(clicked(self.table(), text))

    def _resume(self, db):
        return state.resume(db, self.file, "", self.ledger.id)


def clicked(table, text):
    return table.clicked(query_hash(text, current_alphabet()), None)


def at(hours):
    return (START + timedelta(hours=hours)).isoformat(" ", "seconds")


def search(hours, client, text, key, page=None):
    """The rows of one search, whose click is on `key`."""
    head = [at(hours), client, f"{client}-{at(hours)}-{text}", text]
    return [[*head, position, one, int(one == key)] for position, one in enumerate(page or [key], 1)]


class Traffic:
    """Each query's users mostly want one of its five results. The first queries are the busiest."""

    def __init__(self, queries=120, an_hour=30, clients=2000):
        self.texts = [f"кофе {number}" for number in range(queries)]
        self.pages = {text: [f"p{5 * number + at}" for at in range(5)] for number, text in enumerate(self.texts)}
        self.wanted = {text: page[number % 3] for number, (text, page) in enumerate(self.pages.items())}
        self.an_hour, self.clients = an_hour, clients

    def searches(self, first_hour, hours=1):
        weights = [1 / (rank + 10) for rank in range(len(self.texts))]
        searches = []
        for hour in range(first_hour, first_hour + hours):
            draws = random.Random(hour)
            for number, text in enumerate(draws.choices(self.texts, weights, k=self.an_hour)):
                key = self.wanted[text] if draws.random() < 0.75 else draws.choice([*self.pages[text], None])
                client = f"u{draws.randrange(self.clients)}"
                searches.append(search(hour + number / self.an_hour, client, text, key, self.pages[text]))
        return searches


def clients_of(searches):
    """What `Reader.clients` must give, counted without SQL."""
    found = {}
    for _, client, _, text, _, key, is_clicked in (row for rows in searches for row in rows):
        if is_clicked:
            found.setdefault((text, key), set()).add(client)
    return {pair: len(clients) for pair, clients in found.items()}


def as_csv(searches, columns=COLUMNS, *, header=True):
    out = io.StringIO()
    writer = csv.DictWriter(out, columns, extrasaction="ignore")
    if header:
        writer.writeheader()
    writer.writerows(dict(zip(COLUMNS, row, strict=True)) for rows in searches for row in rows)
    return out.getvalue().encode()


def as_json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def settle(path, when=None):
    """Makes a file one that has not changed since a time, or for an hour."""
    os.utime(path, (0, when.timestamp() if when else time.time() - 3600))
