"""Generates queries with rules, and makes a shop that they can run on."""

from hypothesis import strategies as st

from dssm_encoder import Bundle
from support import CATALOGUE, PROPERTIES, Shop, match

TEXT = match("blue very cup")
BRANDS = {"terms": {"brand": ["brand0", "brand1", "brand2"]}}
_CONDITIONS = [BRANDS, {"range": {"price": {"lt": 300}}}, {"term": {"brand": {"value": "brand4", "_name": "four"}}}]


def times(weight, query=TEXT, condition=BRANDS):
    return {"function_score": {"query": query, "functions": [{"filter": condition, "weight": weight}]}}


def _bonus(condition, size):
    return {"constant_score": {"filter": condition, "boost": size}}


def _summed(query, condition, size):
    return {"function_score": times(size, query, condition)["function_score"] | {"boost_mode": "sum"}}


def _by_a_field(query, _, size):
    factor = {"field": "price", "modifier": "log2p", "factor": size}
    return {"function_score": {"query": query, "field_value_factor": factor}}


RULE = {
    "a factor": lambda query, condition, size: times(size, query, condition),
    "a factor from a field": _by_a_field,
    "a sum": _summed,
    "boosting": lambda query, condition, size: {
        "boosting": {"positive": query, "negative": condition, "negative_boost": 1 / (1 + size)}
    },
    "a should": lambda query, condition, size: {"bool": {"must": query, "should": _bonus(condition, size)}},
    "a should that finds more": lambda query, condition, size: {"bool": {"should": [query, _bonus(condition, size)]}},
    "a dis_max": lambda query, condition, size: {"dis_max": {"queries": [query, _bonus(condition, size)]}},
    "a boost around it": lambda query, _, size: {"bool": {"must": query, "boost": size, "_name": "around"}},
    "a least score of its own": lambda query, condition, size: {
        "function_score": times(size, query, condition)["function_score"] | {"min_score": 0.4}
    },
}
"""Each puts one rule around a query."""

_IN_TITLE = {"match": {"title": {"query": "blue very cup", "_name": "title"}}}
_IN_NOTES = {"nested": {"path": "notes", "query": {"match": {"notes.text": "blue very cup"}}, "inner_hits": {}}}
_TEXTS = [
    TEXT,
    {"bool": {"should": [TEXT, _IN_TITLE, _IN_NOTES]}},
    {"bool": {"should": [TEXT, _IN_TITLE, _bonus(BRANDS, 0.3)], "minimum_should_match": 2}},
    {"bool": {"should": [times(2), _IN_TITLE]}},
    {"dis_max": {"queries": [TEXT, _IN_NOTES, _bonus(_CONDITIONS[1], 0.5)], "tie_breaker": 0.2}},
]


@st.composite
def queries(draw):
    """A text clause of some shape, inside up to three rules."""
    query = draw(st.sampled_from(_TEXTS))
    for _ in range(draw(st.integers(0, 3))):
        rule = RULE[draw(st.sampled_from(list(RULE)))]
        query = rule(query, draw(st.sampled_from(_CONDITIONS)), draw(st.sampled_from([0.2, 0.9, 1.01, 2, 7])))
    return query


def ruled_shop(cluster, model_path, name="ruled"):
    """One shard, whose documents have nested notes."""
    documents = {
        id: source | {"notes": [{"text": source["title"]}, {"text": "very"}]} for id, source in CATALOGUE.items()
    }
    notes = {"type": "nested", "properties": {"text": {"type": "text"}}}
    shop = Shop(cluster, name).create(documents, mappings={"properties": PROPERTIES | {"notes": notes}})
    shop.deploy(Bundle.open(model_path)).enable()
    return shop
