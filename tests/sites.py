"""A shop that sells each product in two sizes and in two stores, with its dssm.toml and its customers' clicks."""

import csv
import json
import random
from datetime import datetime, timedelta
from types import MappingProxyType

from dssm_reranker import Connection
from support import CATALOGUE, FIELDS, PROPERTIES, Shop, match, ranking

MAPPINGS = {
    "properties": PROPERTIES | {"size": {"type": "keyword"}, "stores": {"type": "keyword"}, "number": {"type": "long"}}
}
VARIANTS = {
    f"{id}-{size}": source
    | {"title": source["title"] + " new" * (number // 10 % 6)}
    | {"size": size, "stores": ["north", "south"], "number": 5_000_000_000 + number}
    for number, (id, source) in enumerate(CATALOGUE.items())
    for size in ("small", "large")
}
"""A product's key is its `sku`, or its `number`. The titles differ in length, so that BM25 has an order of its own."""
TEXTS = [f"{colour} {thing}" for thing in ("hat", "lamp", "pan", "rug") for colour in ("blue", "red", "green")]
COLLAPSED = {"collapse": {"field": "sku"}}
_START = datetime(2026, 3, 2)
_SEARCHES_A_WEEK = 840


def products_for(text):
    """The six that have both words, the shortest first, as BM25 has them."""
    return [source["sku"] for source in CATALOGUE.values() if source["title"].split()[::2] == text.split()]


def wishes(rank, texts=TEXTS):
    """Each text's customers want the product that BM25 gives this rank."""
    return {text: products_for(text)[rank - 1] for text in texts}


def first_variant(sku):
    return f"p{int(sku[3:])}-small"


def number_of(sku):
    return VARIANTS[first_variant(sku)]["number"]


def skus(response):
    return [hit["_source"]["sku"] for hit in response["hits"]["hits"]]


def filtered(text, **terms):
    return {"bool": {"must": match(text), "filter": [{"term": {field: value}} for field, value in terms.items()]}}


class Site:
    """An index or an alias, and the folder from which it is retrained. `keys` go into its dssm.toml."""

    def __init__(self, shop, folder, **keys):
        self.shop, self.folder, self.config = shop, folder, folder / "dssm.toml"
        self.connection = Connection(shop.cluster)
        self.index = self.connection.index(shop.name)
        (folder / "logs").mkdir(parents=True)
        (folder / "query.json").write_text(json.dumps({"query": match("%SearchText%"), **COLLAPSED}))
        self.configure(**keys)

    def configure(self, **keys):
        keys = {"index": self.shop.name, "fields": FIELDS, "logs": ["logs/*.csv"], **keys}
        self.config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
        return self

    def serve(self, model, **options):
        self.shop.deploy(model).enable(**options)
        return self

    def log(self, week, wanted, *, store="north", searches=_SEARCHES_A_WEEK, id_of=str):
        """Adds a week, in which the customers of one store search for the texts in `wanted`."""
        draws = random.Random(f"{week} {store}")
        rows = [("timestamp", "client_id", "query_id", "store", "query", "position", "doc_id", "clicked")]
        for number in range(searches):
            text = draws.choice(list(wanted))
            time = (_START + timedelta(weeks=week - 1 + number / searches)).isoformat(" ", "seconds")
            search = (time, f"{store}-{draws.randrange(searches)}", f"{store}-{week}-{number}", store, text)
            page = products_for(text)
            page = page if wanted[text] in page else [*page[:-1], wanted[text]]
            for position, sku in enumerate(page, 1):
                attraction = 0.9 if sku == wanted[text] else 0.02
                rows.append((*search, position, id_of(sku), int(draws.random() < attraction / position**0.5)))
        with (self.folder / f"logs/{store}-{week}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return self

    def retrain(self, **options):
        return self.connection.retrain(self.config, **options)

    def refresh(self):
        result = self.retrain(full=False)
        assert (result.promoted, result.kind) == (True, "refresh"), result.reason
        return result

    def first_products(self, texts=TEXTS, *, context=None, through=None, **terms):
        """`terms` are filters, and `through` is an alias."""
        shop = Shop(self.shop.cluster, through) if through else self.shop
        options = {"ext": {"dssm": {"context": context}}} if context else {}
        return {text: skus(shop.search(query=filtered(text, **terms), **COLLAPSED, **options))[0] for text in texts}

    def alias(self, suffix, **terms):
        name = f"{self.shop.name}-{suffix}"
        body = {"filter": {"bool": {"filter": [{"term": {field: value}} for field, value in terms.items()]}}}
        self.shop.cluster.request("PUT", self.shop.name, "_alias", name, body=body if terms else {})
        return Shop(self.shop.cluster, name)


class PointInTime:
    """Opens one on an index, and pages through a query's hits."""

    SORTED = MappingProxyType({"sort": ["_score", "sku", "size"], "track_scores": True})

    def __init__(self, shop, query):
        if shop.cluster.engine.name == "OpenSearch":
            id = shop.request("POST", "_search", "point_in_time", keep_alive="5m")["pit_id"]
        else:
            id = shop.request("POST", "_pit", keep_alive="5m")["id"]
        self._application = shop.application
        self._body = {"query": query, "pit": {"id": id, "keep_alive": "5m"}, **self.SORTED}
        self._after = {}

    def first_page(self):
        self._after = {}
        return self.next_page(10)

    def next_page(self, size, through=None):
        """`through` is a connection to another node."""
        body = self._body | self._after | {"size": size}
        answer = (through or self._application).request("POST", "_search", body=body)
        self._after = {"search_after": answer["hits"]["hits"][-1]["sort"]}
        return ranking(answer)
