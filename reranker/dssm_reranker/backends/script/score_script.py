"""The stored Painless script that gives a document its factor, without the plugin. ScoringRule.java is its twin."""

from dssm_encoder.scoring.rule import Floats
from dssm_reranker.cluster.connection import Cluster, Json

ID = "dssm-factor-1"
"""A release that changes the script gives it a new id, so that running applications keep theirs."""

# The query is one character for each dimension, because the engine parses and copies a list of 128 numbers several
# times for each shard. Its range stays clear of control characters and surrogates.
_ZERO = 27_000
_STEPS = 26_000
_SOURCE = f"""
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


def function(field: str, query: Floats, neutral: float, weight: float, level: float = 1.0) -> Json:
    """Builds the function, for a `function_score`, that gives level * exp(weight * (1 + cosine)).

    `query` is a unit vector. A document with no usable vector in `field` has the cosine `neutral`.
    """
    code_units = (query * _STEPS + (_ZERO + 0.5)).astype("<u2")
    text = code_units.tobytes().decode("utf-16-le")
    params = {"field": field, "query": text, "neutral": neutral, "weight": weight, "level": level}
    return {"script_score": {"script": {"id": ID, "params": params}}}


def is_stored(cluster: Cluster) -> bool:
    """Tells whether the cluster has the script, exactly as this release writes it."""
    stored = cluster.find("_scripts", ID).get("script", {})
    return bool(stored.get("source") == _SOURCE)


def store(cluster: Cluster) -> None:
    """Stores the script, unless the cluster has it."""
    if not is_stored(cluster):
        # Naming the context makes the engine compile it now, and not in a user's search.
        cluster.request("PUT", "_scripts", ID, "score", body={"script": {"lang": "painless", "source": _SOURCE}})


def delete(cluster: Cluster) -> None:
    """Deletes the script, if the cluster has it."""
    if is_stored(cluster):
        cluster.delete("_scripts", ID)
