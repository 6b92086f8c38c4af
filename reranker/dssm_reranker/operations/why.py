"""Why one document has its place in one search."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.query import EncodedQuery
from dssm_encoder.scoring.rule import Signals, numeric_signal
from dssm_reranker.backends.client.scoring import Scoring
from dssm_reranker.backends.query_runner import Hit, QueryRunner
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import read_numbers, read_texts, rekeyed
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import Mode, Override
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.target import Target
from dssm_reranker.operations.locating import locate
from dssm_reranker.operations.overrides import no_such_document
from dssm_reranker.operations.rankers import ready_ranker
from dssm_reranker.operations.side_by_side import own_template, title
from dssm_reranker.query.template import QueryTemplate

DEPTH = 1000


@dataclass(frozen=True)
class Place:
    """Where a search puts a document."""

    rank: int
    score: float
    shown_as: str | None = None
    """The id of another document, if the search collapses this one into that."""


@dataclass(frozen=True)
class Part:
    """What one signal does to a document's score."""

    signal: str
    value: float
    coefficient: float
    factor: float
    """What it multiplies the text score by, before the team's rules."""
    first_factor: float | None
    """The same for the first hit, if that is another document."""


@dataclass(frozen=True)
class Why:
    """A document's place in one search, before and after reranking, and each part of its score."""

    words: str
    id: str
    title: str
    model: str
    weight: float
    before: Place | None
    """None if it isn't among BM25's first `depth` hits."""
    after: Place | None
    depth: int
    added: bool
    """Whether only expansion finds it."""
    reranked: bool
    """Whether the parts apply to it. They don't if it isn't found, or lies outside the window."""
    override: str | None
    """What takes the place of its parts: an override, `first` or `last`; or a filter, `pinned` or `buried`."""
    parts: list[Part]
    first: str | None
    """The id of the first hit after reranking."""
    mode: Mode


def why(
    cluster: Cluster,
    index: str,
    words: str,
    id: str,
    *,
    template: QueryTemplate | None,
    model: str | None = None,
    id_field: str | None = None,
    context: str | None = None,
) -> Why:
    """Searches for the query text `words` with and without the model, and explains the score of the document `id`.

    `id` is a key, which stands for the best placed of its variants, or else one variant's `_id`.
    Without a `template`, it sends the search that the model was trained with.
    """
    target = locate(cluster, index)
    deployment = target.require_whole().deployment
    chosen = deployment.named_or_serving(model)
    encoder = registry.load(cluster, chosen.id)
    template = template or own_template(cluster, chosen.id)
    id_field = id_field or deployment.id_field
    for keyed in (target.keyed_by(id_field), target):
        if texts := read_texts(cluster, keyed, [id], chosen.fields):
            break
    else:
        raise no_such_document(index, id_field, id)

    ranker = ready_ranker(cluster, target, template, chosen)
    runner = QueryRunner(cluster, keyed, template)
    depth = min(DEPTH, target.max_hits)
    body = runner.body(words, context)
    [bm25] = runner.search([body], None, depth)
    [reranked] = runner.search([body], ranker, depth)
    groups = runner.groups([id, *(hit.id for hit in bm25 + reranked)])
    before = _place(id, bm25, groups)
    after = _place(id, reranked, groups)
    window = deployment.ranking.reach(deployment.mode, chosen.window, collapses="collapse" in template.body)
    windows = sum(index.shards for index in target.indexes) if deployment.mode == "plugin" else 1
    is_in_window = before is None or window is None or before.rank <= window * windows

    scoring = Scoring.of(deployment, target.indexes, encoder, registry.read_clicks(cluster, deployment, chosen))
    query = scoring.for_search(body, body.get("ext", {}).get("dssm", {}).get("context")).query(encoder, words)
    shown = next((hit.document for hit in reranked if hit.id == id), None) or rekeyed(cluster, keyed, [id], None)[id]
    first = reranked[0].id if reranked else None
    parts = _parts(cluster, target, encoder, chosen.weight, query, shown)
    if first not in (None, id):
        of_first = _parts(cluster, target, encoder, chosen.weight, query, reranked[0].document)
        parts = [replace(part, first_factor=other.factor) for part, other in zip(parts, of_first, strict=True)]
    return Why(
        words=words,
        id=id,
        title=title(texts[id]),
        model=chosen.id,
        weight=chosen.weight,
        before=before,
        after=after,
        depth=depth,
        added=after is not None and before is None and len(bm25) < depth,
        reranked=after is not None and is_in_window,
        override=_override(cluster, target, deployment, words, shown),
        parts=parts,
        first=first,
        mode=deployment.mode,
    )


def _place(id: str, hits: list[Hit], groups: Mapping[str, str]) -> Place | None:
    for rank, hit in enumerate(hits, 1):
        if groups[hit.id] == groups[id]:
            return Place(rank, hit.score, None if hit.id == id else hit.id)
    return None


def _override(cluster: Cluster, target: Target, deployment: Deployment, words: str, id: str) -> str | None:
    override = deployment.overrides.get(Override.key(words), Override())
    key = rekeyed(cluster, target, [id], deployment.id_field).get(id)
    if key in (*override.first, *override.last):
        return "first" if key in override.first else "last"
    ranking = deployment.ranking
    for name, filter in (("pinned", ranking.pin), ("buried", ranking.bury)):
        if filter and counting.count(
            cluster, target.indexes, {"bool": {"filter": [filter, {"ids": {"values": [id]}}]}}
        ):
            return name
    return None


def _parts(
    cluster: Cluster, target: Target, encoder: Encoder, weight: float, query: EncodedQuery, id: str
) -> list[Part]:
    rule = encoder.manifest.rule
    signals = _signals(cluster, target, encoder, query, id)
    terms = rule.values(signals)
    curve = encoder.curve(query, weight)
    exponent = float(np.divide(curve.weight, curve.gamma))
    parts = []
    for name, coefficient in rule.coefficients.items():
        if coefficient:
            factor = math.exp(exponent * coefficient * terms[name].item())
            parts.append(Part(name, signals[name].item(), coefficient, factor, None))
    return parts


def _signals(cluster: Cluster, target: Target, encoder: Encoder, query: EncodedQuery, id: str) -> Signals:
    """Works out a document's signals from its source, as a shard does."""
    manifest = encoder.manifest
    texts = read_texts(cluster, target, [id], manifest.fields).get(id, [""] * len(manifest.fields))
    numbers = read_numbers(cluster, target, [id], [field.name for field in manifest.rule.numeric])
    by_field = {numeric_signal(name): np.array([of.get(id, np.nan)], np.float32) for name, of in numbers.items()}
    key = rekeyed(cluster, target, [id], query.clicks.keying.id_field).get(id, id)
    return encoder.signals(query, encoder.stored_vectors([texts]), [key]) | by_field
