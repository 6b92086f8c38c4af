"""Leaves the field `dssm` out of search responses, where an index still has it. HideVectors.java is its twin."""

import re
from typing import Any

from dssm_reranker.deployment.vector_mapping import VECTORS, is_managed_key

_PREFIX = f"{VECTORS}."
_NESTED = (dict, list)
_NAMES_THE_VECTORS = re.compile(rf"(^|[',]){VECTORS}([',.]|$)")


def is_asked_for(*selections: object) -> bool:
    """Tells whether one of these values of `_source`, `fields` and the like names the vectors."""
    for selection in selections:
        included = selection.get("includes", selection.get("include")) if isinstance(selection, dict) else selection
        if included and _NAMES_THE_VECTORS.search(str(included)):
            return True
    return False


def hide_vectors(part: Any) -> bool:
    """Removes the vectors from hits at any depth, in place, and returns whether there were any.

    A user-defined field `dssm` stays.
    """
    found = False
    if isinstance(part, list):
        for item in part:
            found |= hide_vectors(item)
    elif isinstance(part, dict):
        for key, value in part.items():
            if type(value) not in _NESTED:
                continue
            if key == "_source" and isinstance(value, dict):
                vectors = value.get(VECTORS)
                if isinstance(vectors, dict) and vectors and all(map(is_managed_key, vectors)):
                    del value[VECTORS]
                    found = True
            elif key == "fields" and isinstance(value, dict):
                for name in list(value):
                    if name.startswith(_PREFIX) and is_managed_key(name[len(_PREFIX) :]):
                        del value[name]
                        found = True
            else:
                found |= hide_vectors(value)
    return found
