"""What a deployment records of its retraining, so that any machine can go on with that, and `status` can judge it."""

from datetime import UTC, datetime, timedelta
from typing import Any

from dssm_encoder.formats.manifest import Period
from dssm_reranker.deployment.parts import Record
from dssm_reranker.learning.findings import Burst, Calibration

LEASE = timedelta(minutes=3)
"""A watcher that has not been heard from for this long is taken to be gone."""
HELD = "A rollback holds the clicks as they are, until new towers pass their checks or you run `lift_rollback()`."


class Refreshing(Record):
    """What the refreshes have found in the logs."""

    flaw: str | None = None
    """Why the clicks are frozen."""
    left_out: tuple[Period, ...] = ()
    bursts: tuple[Burst, ...] = ()
    accepted: Period | None = None
    """From the start of the last change that an operator accepted, to the end of the logs at that time."""
    watcher: str | None = None
    """Tells the watcher that publishes the clicks from any that stand by. None once it has stopped."""
    watched_at: datetime | None = None
    """When it was last heard from. None if single runs refresh the clicks."""

    @property
    def is_watched(self) -> bool:
        """Whether a watcher has been heard from lately."""
        return bool(self.watched_at and datetime.now(UTC) - self.watched_at < LEASE)


class Training(Record):
    """What the full trainings have found."""

    flaw: str | None = None
    """Why the last one failed, or was refused though it was needed."""
    refused_at: datetime | None = None
    """The end of the log on which one was last refused."""
    numeric_fields: tuple[str, ...] = ()
    """Those that the last one was given. Its model has only those that helped."""
    excluded: tuple[Period, ...] = ()
    """The ranges of time that it was told to leave out."""
    calibration: Calibration | None = None


def from_format_2(record: dict[str, Any]) -> dict[str, Any]:
    """Gives the keys of a deployment for what a record of format 2 kept with each retrained model, as `usual`."""
    serving = [step["model"] for step in record.get("steps", ())][-1:]
    usual = next((model.get("usual") for model in record.get("models", ()) if model["id"] in serving), None) or {}
    changed_at = usual.get("changed_at")
    refusals = [event["detail"] for event in record.get("events", ())[-1:] if event["action"] == "refused"]
    return {
        "models": [model | {"is_retrained": bool(model.get("usual"))} for model in record.get("models", ())],
        "refreshing": {
            "flaw": next(iter(refusals), None),
            "left_out": usual.get("left_out", ()),
            "accepted": changed_at and {"first": changed_at, "last": usual.get("read_until") or changed_at},
        },
        "training": {"refused_at": usual.get("towers_refused_at"), "numeric_fields": usual.get("numeric_fields", ())},
    }
