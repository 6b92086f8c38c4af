"""dssm.toml: which index to rerank, and where its search and its logs are."""

import glob
import tomllib
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from dssm_encoder.clicks.table import Keying
from dssm_encoder.errors import first_problem
from dssm_encoder.formats.manifest import Period
from dssm_reranker.data.places import files_matching, is_local
from dssm_reranker.data.time_ranges import range_of
from dssm_reranker.errors import InvalidInput

CONFIG = Path("dssm.toml")


class Config(BaseModel):
    """Holds the keys of a dssm.toml, which docs/reference.md explains."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    index: Annotated[str, Field(min_length=1)]
    query: Path = Path("query.json")
    fields: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()
    """Files, folders, patterns with `*`, URLs of buckets, `index:PATTERN`, or `-`."""
    search_url: str | None = None
    document_url: str | None = None
    exclude: tuple[tuple[datetime, datetime], ...] = ()
    """Ranges of time whose events are left out."""
    state: Path = Path(".dssm")
    """The folder in which retraining keeps what it has read of them."""
    url: str | None = None
    numeric_fields: tuple[str, ...] = ()
    teacher: str | None = None
    train_every_days: Annotated[float, Field(ge=0)] = 28
    ubi: bool = False
    ubi_indexes: str | None = None
    id_field: str | None = None
    context: str | None = None
    """The log's column."""
    context_field: str | None = None
    share_clicks: bool = True
    keep_bots: bool = False
    columns: dict[str, str] = {}
    actions: dict[str, str | float] = {}
    only_clicks: bool = False
    dates: Literal["day-first", "month-first"] | None = None

    @field_validator("exclude", mode="before")
    @classmethod
    def _as_times(cls, given: Any) -> object:
        if not isinstance(given, list | tuple):
            return given
        return [(one.first, one.last) for one in map(range_of, given)]

    @model_validator(mode="after")
    def _has_contexts(self) -> Self:
        if not self.context and (self.context_field or not self.share_clicks):
            raise ValueError("context_field and share_clicks need context, the log's column that names each one")
        return self

    @property
    def keying(self) -> Keying:
        """What the click table knows documents and contexts by."""
        return Keying(id_field=self.id_field, context_field=self.context_field, is_shared=self.share_clicks)

    @property
    def excluded(self) -> tuple[Period, ...]:
        """The ranges of `exclude`."""
        return tuple(map(range_of, self.exclude))

    @classmethod
    def read(cls, path: str | Path = CONFIG) -> Self:
        """Reads a file, whose paths are relative to itself. Raises `InvalidInput` if it is missing or wrong."""
        path = Path(path)
        try:
            config = cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except FileNotFoundError as error:
            raise InvalidInput(f"There is no {path}. Run `init()` to write one.") from error
        except ValidationError as error:
            keys = ", ".join(cls.model_fields)
            raise InvalidInput(f"{path} is wrong ({first_problem(error)}). Its keys are: {keys}.") from error
        except ValueError as error:
            raise InvalidInput(f"{path} is not valid TOML in UTF-8: {error}.") from error
        return config.beside(path)

    def beside(self, path: Path) -> Self:
        """Makes its paths relative to the file at `path`."""
        folder = path.parent
        escaped = glob.escape(str(folder))
        patterns = tuple(str(escaped / Path(name).expanduser()) if is_local(name) else name for name in self.logs)
        relative = {"query": folder / self.query.expanduser(), "logs": patterns}
        relative["state"] = folder / self.state.expanduser()
        if self.teacher and (folder / self.teacher).is_dir():
            relative["teacher"] = str((folder / self.teacher).resolve())
        return self.model_copy(update=relative)

    def check_cluster(self, url: str) -> None:
        """Raises `InvalidInput` if this is for another cluster than `url`, which the environment gave."""
        if self.url and _address(self.url) != _address(url):
            configured, other = (one.rpartition("@")[2] for one in (self.url, url))  # Without any password.
            raise InvalidInput(
                f"The configuration is for the cluster at {configured}, but DSSM_URL, or its default, is {other}. "
                "Give `url` the one that you mean, or make the two agree."
            )

    @property
    def log_files(self) -> list[Path]:
        """The files on this machine that `logs` matches now."""
        return files_matching(filter(is_local, self.logs))

    @property
    def log_names(self) -> list[str]:
        """Those, and the names of the logs that are elsewhere."""
        return [*map(str, self.log_files), *(name for name in self.logs if not is_local(name))]


def _address(url: str) -> tuple[str, str | None, int, str]:
    """Gives what tells one cluster from another: the scheme, host, port and path."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        # It isn't repeated, because it may hold a password.
        raise InvalidInput("DSSM_URL, or the url in the configuration, is not a valid URL.") from None
    host = "localhost" if parts.hostname == "127.0.0.1" else parts.hostname
    return parts.scheme, host, port, parts.path.rstrip("/")
