"""`ext.dssm`: a request's own options. RerankOptions.java is its twin."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from dssm_encoder.scoring.rule import MAX_WEIGHT, MAX_WINDOW


class Options(BaseModel):
    """The options by which one search departs from its deployment. What is None is left to the deployment."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    enabled: bool | None = None
    words: str | None = None
    """The query text, in place of what is found in the query."""
    model: str | None = None
    weight: Annotated[float, Field(ge=0, le=MAX_WEIGHT)] | None = None
    window: Annotated[int, Field(ge=1, le=MAX_WINDOW)] | None = None
    every_match: bool | None = None
    expand: bool | None = None
    rescue: bool | None = None
    arm: str | None = None
    client_id: str | int | float | None = None
    context: str | int | float | None = None


NO_OPTIONS = Options()
