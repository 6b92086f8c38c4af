"""Leaves vectors out of search responses. HideVectors.java is its twin."""

import re
from typing import Any

from dssm_reranker.deployment.embedding import VECTORS, is_our_key

_PREFIX = f"{VECTORS}."
_NESTED = (dict, list)
_NAMES_IT = re.compile(rf"(^|[',]){VECTORS}([',.]|$)")


def is_asked_for(*selections: object) -> bool:
    """Whether one of these values of `_source`, `fields` and the like names the vectors."""
    included = (one.get("includes", one.get("include")) if isinstance(one, dict) else one for one in selections)
    return any(one and _NAMES_IT.search(str(one)) for one in included)


def hide_vectors(part: Any) -> bool:
    """In place, in hits at any depth. Returns whether there were any. A field `dssm` of the team's own stays."""
    found = False
    if isinstance(part, list):
        for item in part:
            found |= hide_vectors(item)
    elif isinstance(part, dict):
        for key, value in part.items():
            if type(value) not in _NESTED:
                continue
            if key == "_source" and isinstance(value, dict):
                if isinstance(held := value.get(VECTORS), dict) and held and all(map(is_our_key, held)):
                    found = bool(value.pop(VECTORS))
            elif key == "fields" and isinstance(value, dict):
                for name in [name for name in value if name.startswith(_PREFIX) and is_our_key(name[len(_PREFIX) :])]:
                    found = bool(value.pop(name))
            else:
                found |= hide_vectors(value)
    return found
