"""A shop's catalogue at any size, and the writes that a live one takes."""

import contextlib
import json
import random
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count, islice

from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.demo.dataset import Dataset

Document = tuple[str, Json]

WRITES_A_SECOND = 100
_REFRESHES = 25


def documents(shop: Dataset, size: int) -> Iterator[Document]:
    """The shop's own, and then generated products. Their words and people are as common as the shop's are."""
    own = list(shop.documents())
    return islice(chain(own, _generated([source for _, source in own])), size or len(own))


def _generated(sources: list[Json]) -> Iterator[Document]:
    rng = random.Random(0)
    words = [word for source in sources for word in source["title"].split()]
    people = [person for source in sources for person in source["people"]]
    for product in count():
        like = rng.choice(sources)
        text = {
            "title": " ".join(rng.choices(words, k=len(like["title"].split()))),
            "people": rng.choices(people, k=len(like["people"])),
        }
        for variant in range(rng.randint(1, 4)):
            yield f"g{product}-{variant}", rng.choice(sources) | text | {"product": f"g{product}"}


def write(cluster: Cluster, index: str, some: Iterable[Document]) -> None:
    body = "".join(f'{{"index":{{"_id":"{id}"}}}}\n{json.dumps(source)}\n' for id, source in some).encode()
    if cluster.request("POST", index, "_bulk", body=body, filter_path="errors")["errors"]:
        raise SystemExit(f"A bulk request to {index} failed.")


def fill(cluster: Cluster, index: str, shop: Dataset, size: int) -> None:
    """It refreshes often and never forces a merge, which leaves many segments."""
    waiting = documents(shop, size)
    bulk = min(2000, max(size, 5000) // _REFRESHES // 2)
    with ThreadPoolExecutor(2) as pool:
        while part := list(islice(waiting, max(size, 5000) // _REFRESHES)):
            bulks = [part[start : start + bulk] for start in range(0, len(part), bulk)]
            list(pool.map(lambda some: write(cluster, index, some), bulks))
            cluster.request("POST", index, "_refresh", seconds=600)


@contextlib.contextmanager
def live_writes(cluster: Cluster, index: str, shop: Dataset, size: int) -> Iterator[None]:
    """Changes margins all the while, so that each second has a new segment and new deletions."""
    rng, stop = random.Random(0), threading.Event()
    changing = list(islice(documents(shop, size), 50_000))

    def keep_writing() -> None:
        while not stop.wait(0.5):
            some = rng.sample(changing, WRITES_A_SECOND // 2)
            write(cluster, index, [(id, source | {"margin": round(rng.uniform(1, 20), 2)}) for id, source in some])

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_writing)
        try:
            yield
        finally:
            stop.set()
            writing.result()
