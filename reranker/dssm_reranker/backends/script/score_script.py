"""The stored Painless scripts that give a document its factor, without the plugin. ScoringRule.java is their twin.

All models with vectors of format 1 share one script. Any other model has its own, with its popular documents in it,
since those are too many to send with each search. A release that changes a script gives it a new id, so that running
applications keep theirs.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from string import Template

import numpy as np
from numpy.typing import ArrayLike

from dssm_encoder.encoder import Encoder
from dssm_encoder.formats.click_memory import CLICK_LEVELS, POPULARITY_LEVELS
from dssm_encoder.formats.manifest import Manifest
from dssm_encoder.formats.stored_vector import document_key
from dssm_encoder.scoring.query import EncodedQuery
from dssm_encoder.scoring.rule import COSINE_ALONE, ScoringRule
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import DeployedModel

SHARED_ID = "dssm-factor-1"
_OWN_PREFIX = "dssm-factor-2-"

# The query is one character for each dimension, because the engine parses and copies a list of 128 numbers several
# times for each shard. Its range stays clear of control characters and surrogates.
_ZERO = 27_000
_STEPS = 26_000
# Likewise a number of 15 bits is one character.
_OFFSET = 256
# The popular documents are in the script's own text, where only ASCII is compact.
_FIRST_DIGIT = ord("0")
_FIRST_LEVEL = ord("#")
_SHARED_SOURCE = f"""
double cosine = params.neutral;
String field = params.field;
if (doc.containsKey(field)) {{
  def values = doc[field];
  if (values.size() == 1) {{
    BytesRef stored = values.value;
    byte[] bytes = stored.bytes;
    int at = stored.offset;
    String query = params.query;
    int dimensions = query.length();
    if (stored.length == 13 + dimensions && bytes[at] == 1) {{
      int dot = 0;
      for (int i = 0; i < dimensions; i++) {{
        dot += bytes[at + 13 + i] * (query.charAt(i) - {_ZERO});
      }}
      float scale = Float.intBitsToFloat(
        (bytes[at + 1] & 255) | (bytes[at + 2] & 255) << 8 | (bytes[at + 3] & 255) << 16 | bytes[at + 4] << 24);
      double found = dot * (double) scale / {_STEPS};
      if (!Double.isNaN(found)) {{
        cosine = Math.max(-1.0, Math.min(1.0, found));
      }}
    }}
  }}
}}
double weight = params.weight;
double level = params.level;
return level * Math.exp(weight * (1 + cosine));
""".strip()


def script_id(model: DeployedModel | Manifest) -> str:
    """Names the script that scores by a model."""
    return SHARED_ID if model.vector_format == 1 else _OWN_PREFIX + model.id


def function(encoder: Encoder, query: EncodedQuery, weight: float, level: float) -> Json:
    """Builds the function, for a `function_score`, that gives level * exp(weight * merit)."""
    manifest = encoder.manifest
    return _function(manifest, query, manifest.rule, {"neutral": manifest.neutral, "weight": weight, "level": level})


def cosine_function(encoder: Encoder, query: EncodedQuery) -> Json:
    """Builds the function that gives exp(1 + cosine), or 1 for a document with no usable vector."""
    return _function(encoder.manifest, query, COSINE_ALONE, {"neutral": -1.0, "weight": 1.0, "level": 1.0})


def missing(cluster: Cluster, models: Iterable[DeployedModel]) -> list[DeployedModel]:
    """Lists the models whose script the cluster lacks."""
    is_stored: dict[str, bool] = {}
    lacking = []
    for model in models:
        id = script_id(model)
        if id not in is_stored:
            is_stored[id] = _is_stored(cluster, id)
        if not is_stored[id]:
            lacking.append(model)
    return lacking


def store(cluster: Cluster, models: Iterable[DeployedModel]) -> None:
    """Stores each model's script, unless the cluster has it. The models must have been uploaded."""
    for model in missing(cluster, models):
        source = _SHARED_SOURCE if model.vector_format == 1 else own_source(registry.load(cluster, model.id))
        # Naming the context makes the engine compile it now, and not in a user's search.
        body = {"script": {"lang": "painless", "source": source}}
        cluster.request("PUT", "_scripts", script_id(model), "score", body=body)


def delete_shared(cluster: Cluster) -> None:
    """Deletes the shared script, if the cluster has it."""
    _delete(cluster, SHARED_ID)


def delete_own(cluster: Cluster, model: str) -> None:
    """Deletes a model's own script, if it has one in the cluster."""
    _delete(cluster, _OWN_PREFIX + model)


def own_source(encoder: Encoder) -> str:
    """Writes the script of a model whose vectors are of format 2."""
    template = Template(Path(__file__).with_name("factor-2.painless").read_text())
    return template.substitute(
        model=encoder.manifest.id,
        popular=_popular_literal(encoder.memory.popular),
        zero=_ZERO,
        steps=_STEPS,
        offset=_OFFSET,
        first_digit=_FIRST_DIGIT,
        first_level=_FIRST_LEVEL,
        click_levels=CLICK_LEVELS,
        popularity_levels=POPULARITY_LEVELS,
    )


def _function(manifest: Manifest, query: EncodedQuery, rule: ScoringRule, settings: Json) -> Json:
    params = {"field": manifest.vector_field, "query": _characters(query.vector * _STEPS + (_ZERO + 0.5)), **settings}
    if manifest.vector_format == 2:
        params |= {
            "probes": _characters(query.probes + _OFFSET),
            "clicked": _clicked_text(query.clicked),
            "rule": [rule.cosine, rule.coverage, rule.clicks, rule.popularity],
            "numeric": [numeric.model_dump() for numeric in rule.numeric],
            "neutral_coverage": rule.neutral_coverage,
        }
    return {"script_score": {"script": {"id": script_id(manifest), "params": params}}}


def _characters(code_units: ArrayLike) -> str:
    return np.asarray(code_units).astype("<u2").tobytes().decode("utf-16-le")


def _clicked_text(clicked: Mapping[str, float]) -> str:
    """Three characters for each document: the two halves of its key, and its signal."""
    numbers = []
    for id, signal in clicked.items():
        numbers += [*divmod(document_key(id), 2**15), round(signal * CLICK_LEVELS)]
    return "".join(chr(_OFFSET + number) for number in numbers)


def _popular_literal(levels: Mapping[int, int]) -> str:
    """Six characters for each document, in order of key: five digits of its key in base 64, and its level."""
    characters = []
    for key, level in levels.items():
        characters += [chr(_FIRST_DIGIT + (key >> shift & 63)) for shift in (24, 18, 12, 6, 0)]
        characters.append(chr(_FIRST_LEVEL + level))
    return "".join(characters).replace("\\", "\\\\")


def _is_stored(cluster: Cluster, id: str) -> bool:
    """A model's own script is named by the model's content, so its id alone says what it is."""
    if id != SHARED_ID:
        return bool(cluster.find("_scripts", id, filter_path="found").get("found"))
    stored = cluster.find("_scripts", id).get("script", {})
    return bool(stored.get("source") == _SHARED_SOURCE)


def _delete(cluster: Cluster, id: str) -> None:
    if _is_stored(cluster, id):
        cluster.delete("_scripts", id)
