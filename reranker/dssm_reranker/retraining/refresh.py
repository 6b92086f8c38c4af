"""Renews a model's clicks and popularity. The towers stay, so it takes no PyTorch and no backfill."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import CLICKS, FILES, KNOWN, Manifest
from dssm_reranker.data.judgments import JudgedQuery, log_period, relevant_documents
from dssm_reranker.training.by_time import memory_of


def can_refresh(manifest: Manifest) -> bool:
    """Tells whether new clicks would change how a model ranks."""
    return bool(manifest.weight and (manifest.rule.clicks or manifest.rule.popularity))


def refreshed(model: Bundle, queries: Sequence[JudgedQuery], out: Path) -> Bundle:
    """Writes a copy of a model that remembers the clicks in some judgments, in place of its own."""
    known = (model.read_known() or Known()).plus(relevant_documents(queries), (query.text for query in queries))
    contents = {name: (model.path / name).read_bytes() for name in FILES}
    contents[CLICKS] = memory_of(queries, model.read_alphabet()).content
    contents[KNOWN] = known.to_bytes()
    description = dict(model.manifest) | {"log": log_period(queries), "refreshed": datetime.now(UTC)}
    return Bundle.write(out, contents, description)
