"""The parts that a deployment's record is made of."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from dssm_encoder.formats.manifest import Manifest, Period
from dssm_encoder.scoring.rule import DEFAULT_WINDOW, MAX_WEIGHT, MAX_WINDOW
from dssm_encoder.text.query_key import query_key
from dssm_reranker.query.place import UNKNOWN, TextPlace

Mode = Literal["plugin", "script"]
"""What reranks: the plugin, or Python. The second is client mode, and is stored and shown as `script`."""
Action = Literal["enabled", "disabled", "rolled back", "lifted", "promoted", "refreshed", "refused"]
Change = Literal["training", "refresh", "settings", "experiment"]
"""What a rollback can undo. A training stands for any change of the model."""
_MAX_CLIENT_WINDOW = 400
"""In client mode each hit takes a clause or two, and an engine may allow no more than 1,024."""


class Record(BaseModel):
    """The base of the parts of a deployment, which are immutable."""

    model_config = ConfigDict(frozen=True)

    def but(self, **changes: object) -> Self:
        """Returns a copy with `changes`, which are validated."""
        return self.model_validate(dict(self) | changes)


class DeployedModel(Record):
    """What a deployment knows about one of its models."""

    id: str
    vector_field: str
    fields: tuple[str, ...]
    dimensions: int
    weight: Annotated[float, Field(ge=0, le=MAX_WEIGHT)]
    """The bundle's, until `enable` is given another."""
    trained_weight: float
    window: int = DEFAULT_WINDOW
    rolled_back: bool = False
    place: TextPlace = UNKNOWN
    name: str = ""
    """v1 for a deployment's first model, v2 for the next, and so on."""
    trained: datetime | None = None
    refreshed: datetime | None = None
    log: Period | None = None
    is_retrained: bool = False
    """Whether retraining made it."""
    has_clicks: bool = True
    """Whether its bundle has clicks of its own. A record of format 2 doesn't say."""
    id_field: str | None = None
    """The field by which those know a document."""

    @classmethod
    def of(cls, manifest: Manifest, place: TextPlace = UNKNOWN) -> Self:
        """Describes a bundle as it is when it is first deployed."""
        shared = manifest.model_dump(include=set(cls.model_fields))
        return cls(**shared, trained_weight=manifest.weight, has_clicks=manifest.has_clicks, place=place)

    @property
    def fresh_as_of(self) -> datetime | None:
        """The time of the latest search that it has learnt from; or, if that isn't known, when it was made."""
        return self.log.last if self.log else self.refreshed or self.trained


class Ranking(Record):
    """The settings that hold for whichever model serves."""

    window: Annotated[int, Field(ge=1, le=MAX_WINDOW)] | None = None
    """None leaves it to the model."""
    every_match: bool = False
    pin: dict[str, Any] | None = None
    bury: dict[str, Any] | None = None
    expand: bool = False
    """Whether a search may gain the documents that were clicked for its query, and those nearest to it."""
    rescue: bool = False
    """Whether a search that finds nothing is tried again with those, and with a fuzzy match."""

    @property
    def adds_documents(self) -> bool:
        """Whether any search may need its query's neighbours."""
        return self.expand or self.rescue

    def window_for(self, trained_window: int, *, collapses: bool = False) -> int:
        """Says how many hits are reranked, by a model with this window of its own. RerankOptions.java has its twin.

        Training saw no added, pinned, buried or collapsed hits, and those need room.
        """
        needs_room = self.expand or self.pin or self.bury or collapses
        return self.window or (DEFAULT_WINDOW if needs_room else trained_window)

    def reach(self, mode: str | None, trained_window: int = DEFAULT_WINDOW, *, collapses: bool = False) -> int | None:
        """Says how many hits a mode reranks: the plugin in each shard, and a client in all. None is every match."""
        window = None if self.every_match else self.window_for(trained_window, collapses=collapses)
        return window if mode == "plugin" else min(window or _MAX_CLIENT_WINDOW, _MAX_CLIENT_WINDOW)


class Event(Record):
    """One line of a deployment's history."""

    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    action: Action
    model: str | None = None
    """The name of the one that serves after it."""
    detail: str = ""


class Override(Record):
    """The keys that an operator has put first, and last, for one query. Overrides.java is its twin."""

    first: tuple[str, ...] = ()
    """In the order that they are shown in."""
    last: tuple[str, ...] = ()

    @staticmethod
    def key(query_text: str) -> str:
        """Gives the form in which a query text is looked up."""
        return query_key(query_text)

    def without(self, id: str) -> Self:
        """Leaves one document to the model again."""
        first = [other for other in self.first if other != id]
        last = [other for other in self.last if other != id]
        return self.but(first=first, last=last)


class Displaced(Record):
    """What an export has taken the place of, beside the model and the settings."""

    overrides: dict[str, Override]
    id_field: str | None
    had_table: bool
    by_table: str | None
    """The version of the click table that came with it."""


class Step(Record):
    """What one `enable` brought about, and a `rollback` of the next returns to."""

    model: str
    weight: float
    ranking: Ranking
    refreshes: int = 0
    """How many came after it, and were not rolled back."""
    displaced: Displaced | None = None
    """None unless it enabled an export."""


class Members(Record):
    """What was deployed to. membership.py tells which indexes that means."""

    expressions: tuple[str, ...] = ()
    """Aliases and patterns, as the operations' `index` takes them."""
    uuids: dict[str, str] = {}
    """The UUID of each index that was given by its own name."""
    is_filtered: bool = False
    """Whether its one expression is a filtered alias, and it serves only the searches through that."""
