"""A small generated shop, whose customers use other words than its catalogue, and misspell them."""

import random
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from dssm_reranker.cluster.connection import Json
from dssm_reranker.demo.dataset import SPLITS, Dataset, Judgment

# What the catalogue calls each thing, then what customers do.
_THINGS = {
    "sofa": ("couch", "settee"),
    "wardrobe": ("closet", "armoire"),
    "rug": ("carpet", "floor mat"),
    "mug": ("cup", "coffee cup"),
    "saucepan": ("pot", "cooking pot"),
    "frying pan": ("skillet",),
    "duvet": ("comforter", "quilt"),
    "curtains": ("drapes",),
    "cushion": ("pillow", "throw pillow"),
    "bookcase": ("bookshelf", "shelves"),
    "bedside table": ("nightstand",),
    "chest of drawers": ("dresser",),
    "bin": ("trash can", "wastebasket"),
    "torch": ("flashlight",),
    "tap": ("faucet",),
    "cot": ("crib", "baby bed"),
    "pushchair": ("stroller", "buggy"),
    "backpack": ("rucksack", "school bag"),
    "footstool": ("ottoman", "pouf"),
    "kettle": ("water boiler",),
}
_COLOURS = ("black", "white", "grey", "blue", "green", "yellow", "orange", "purple", "brown", "silver")
_STYLES = ("classic", "compact", "modern", "rustic")
_SHARES = (70, 15, 15)
_QUERIES = 2400


class _Wish(NamedTuple):
    """What a customer is after."""

    thing: str
    colour: str
    style: str
    names_style: bool


def generate_shop(folder: Path) -> Dataset:
    """Writes the shop to `folder` as a dataset.

    The product that a query wants has grade 3. If the query names no style, its users have a favourite, which no text
    gives away. In another style it has 2. In another colour it has 1, but only if the query names its style.
    """
    rng = random.Random(0)
    products = list(product(_THINGS, _COLOURS, _STYLES))
    rng.shuffle(products)
    wishes: dict[str, _Wish] = {}
    while len(wishes) < _QUERIES:
        thing, colour, style = rng.choice(products)
        wish = _Wish(thing, colour, style, names_style=rng.random() < 0.4)
        wishes[_typed(thing, colour, style if wish.names_style else None, rng)] = wish
    judgments: dict[str, list[Judgment]] = {split: [] for split in SPLITS}
    for number, (text, wish) in enumerate(wishes.items()):
        [split] = rng.choices(SPLITS, _SHARES)
        grades = [_grade(wish, item) for item in products]
        judgments[split] += [(f"q{number}", text, f"p{id}", grade) for id, grade in enumerate(grades) if grade]
    query = {"query": {"multi_match": {"query": "%SearchText%", "fields": ["title^2", "description"]}}}
    return Dataset.write(folder, _catalogue(products, rng), judgments, query, ["title", "description"])


def _grade(wish: _Wish, item: tuple[str, str, str]) -> int:
    thing, colour, style = item
    if thing != wish.thing:
        return 0
    if colour != wish.colour:
        return 1 if wish.names_style and style == wish.style else 0
    return 3 if style == wish.style else 2


def _catalogue(products: list[tuple[str, str, str]], rng: random.Random) -> Iterator[Json]:
    for id, (thing, colour, style) in enumerate(products):
        yield {
            "_id": f"p{id}",
            "title": f"{style.title()} {colour} {thing}",
            "description": f"A {style} {thing} that goes well with our {rng.choice(list(_THINGS))}.",
            "price": rng.randrange(5, 400),
        }


def _typed(thing: str, colour: str, style: str | None, rng: random.Random) -> str:
    name = rng.choice(_THINGS[thing]) if rng.random() < 0.4 else thing
    if rng.random() < 0.25 and len(name) > 4:
        at = rng.randrange(1, len(name) - 1)
        name = rng.choice([name[:at] + name[at + 1 :], name[:at] + name[at + 1] + name[at] + name[at + 2 :]])
    words = [style, colour, name] if rng.random() < 0.7 else [name, colour, style]
    return " ".join(filter(None, words))
