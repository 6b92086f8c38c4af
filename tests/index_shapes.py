"""Mappings and searches as applications have them, filled with the catalogue. tests/indexes/ has some of them."""

import json
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.training.export import export
from support import CATALOGUE, FIELDS, ndjson

_TITLE, _DESCRIPTION, _WORDS = "Blue cup hook", "Hangs one cup under a shelf", "blue cup"
TEXT, STORED, KEYWORD = {"type": "text"}, {"type": "text", "store": True}, {"type": "keyword"}


@dataclass(frozen=True)
class Shape:
    """`documents` are those of one product, and `search` seeks `blue cup`."""

    mappings: dict
    documents: list
    search: dict
    fields: list
    """Those that a model should read: the title first."""

    @classmethod
    def read(cls, name, fields):
        case = json.loads((Path(__file__).with_name("indexes") / f"{name}.json").read_text())
        first = [document for document in case["documents"] if document["_id"].endswith("-1")]
        return cls(case["index"]["mappings"], first, case["search"], fields)

    def asking(self, text):
        return json.loads(json.dumps(self.search).replace(_WORDS, text))

    def create(self, new_shop, shards=1):
        shop = new_shop(documents={}, shards=shards, mappings=self.mappings)
        self.write(shop, CATALOGUE)
        return shop

    def write(self, shop, products):
        lines = []
        for id, product in products.items():
            written = json.dumps(self.documents).replace("sku-1", id).replace("offer-1", f"offer-{id}")
            written = written.replace(_TITLE, product["title"]).replace(_DESCRIPTION, product["description"])
            for document in json.loads(written.replace("PRICE", str(product["price"]))):
                address = {"_id": document.pop("_id"), "routing": document.pop("_routing", id)}
                lines += [{"index": address}, document]
        assert not shop.request("POST", "_bulk", body=ndjson(*lines), refresh=True)["errors"]

    def model(self, make_model, folder, **options):
        """Gives these fields to towers that have learnt the catalogue's."""
        _, towers = make_model(fields=FIELDS[: len(self.fields)])
        return export(
            towers, folder, fields=self.fields, weight=2, neutral=0.1, query=self.asking("%SearchText%"), **options
        )


def _in(*fields):
    return {"query": {"multi_match": {"query": _WORDS, "fields": list(fields)}}}


_PLAIN = [{"_id": "sku-1", "name": _TITLE, "body": _DESCRIPTION}]
_IN_OFFERS = {"match": {"offer_text": _WORDS}}
_CHEAP = {"range": {"price": {"lt": 500}}}
_OFFER = {"_id": "offer-1", "_routing": "sku-1", "price": "PRICE", "relation": {"name": "offer", "parent": "sku-1"}}
_FAMILY = {
    "properties": {
        "title": TEXT,
        "offer_text": TEXT,
        "price": {"type": "integer"},
        "relation": {"type": "join", "relations": {"product": "offer"}},
    }
}
_LANGUAGES = [
    f"resource{part}Object.{language}" for part in ("Title", "Abstract") for language in ("default", "langeng")
]

SHAPES = {
    "copy-to": Shape.read("copy-to", ["title", "shop_productpage__body"]),
    "field-alias": Shape.read("field-alias", ["product_name"]),
    "source-excludes": Shape.read("source-excludes", ["title", "description"]),
    "has-child": Shape.read("has-child", ["title"]),
    "nested": Shape.read("nested", ["offers.title"]),
    "query-string-field-pattern": Shape.read("query-string-field-pattern", _LANGUAGES),
    "alias-of-a-copy-of-unindexed-fields": Shape(
        {
            "properties": {
                "name": {"type": "keyword", "index": False, "copy_to": "all"},
                "body": {"type": "text", "index": False, "copy_to": "all"},
                "all": TEXT,
                "anything": {"type": "alias", "path": "all"},
            }
        },
        _PLAIN,
        _in("anything"),
        ["name", "body"],
    ),
    "pattern-of-multi-fields": Shape(
        {"properties": dict.fromkeys(("name", "body"), KEYWORD | {"fields": {"en": TEXT}})},
        _PLAIN,
        _in("*.en"),
        ["name", "body"],
    ),
    "no-source": Shape(
        {
            "_source": {"enabled": False},
            "properties": {
                "name": KEYWORD | {"store": True, "fields": {"en": TEXT}},
                "body": TEXT | {"fields": {"kept": STORED}},
            },
        },
        _PLAIN,
        _in("name.en", "body"),
        ["name", "body.kept"],
    ),
    "only-the-copy-is-stored": Shape(
        {
            "_source": {"excludes": ["name"]},
            "properties": {"name": TEXT | {"copy_to": "all"}, "body": TEXT, "all": STORED},
        },
        _PLAIN,
        _in("all"),
        ["all"],
    ),
}
FILTERED_JOINS = {
    "nested": Shape(
        {"properties": {"offers": {"type": "nested", "properties": {"title": TEXT, "price": {"type": "integer"}}}}},
        [{"_id": "sku-1", "offers": [{"title": _TITLE, "price": "PRICE"}]}],
        {
            "query": {
                "nested": {
                    "path": "offers",
                    "query": {
                        "bool": {
                            "must": {"match": {"offers.title": _WORDS}},
                            "filter": {"range": {"offers.price": {"lt": 500}}},
                        }
                    },
                    "inner_hits": {},
                }
            }
        },
        ["offers.title"],
    ),
    "has-child": Shape(
        _FAMILY,
        [{"_id": "sku-1", "title": _TITLE, "relation": "product"}, _OFFER | {"offer_text": _TITLE}],
        {
            "query": {
                "has_child": {
                    "type": "offer",
                    "score_mode": "sum",
                    "query": {"bool": {"must": _IN_OFFERS, "filter": _CHEAP}},
                    "inner_hits": {},
                }
            }
        },
        ["title"],
    ),
    "has-parent": Shape(
        _FAMILY,
        [
            {"_id": "offer-1", "_routing": "offer-1", "offer_text": _TITLE, "price": "PRICE", "relation": "product"},
            {
                "_id": "sku-1",
                "_routing": "offer-1",
                "title": _TITLE,
                "relation": {"name": "offer", "parent": "offer-1"},
            },
        ],
        {
            "query": {
                "has_parent": {
                    "parent_type": "product",
                    "score": True,
                    "query": {"bool": {"must": _IN_OFFERS, "filter": _CHEAP}},
                    "inner_hits": {},
                }
            }
        },
        ["title"],
    ),
}
"""Each finds only the products that cost under 500, by a filter inside the join."""
SHAPES["parents-with-no-text"] = Shape(
    _FAMILY,
    [{"_id": "sku-1", "relation": "product"}, _OFFER | {"offer_text": _TITLE}],
    SHAPES["has-child"].search,
    ["offer_text"],
)
