"""Which lakes Airflow looks after. The DAG factory and the plugin both read this."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from zoneinfo import ZoneInfo

from croniter import croniter
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)

from crawlsift.errors import UsageError

if TYPE_CHECKING:
    from crawlsift.lake.landed import Landing

DEFAULT = "default"
"""The lake whose DAGs and Assets have no suffix."""


def _place(location: str) -> str:
    if re.match(r"s3://[^/]*:", location):
        raise ValueError("name an Airflow connection, as in s3://CONN_ID@BUCKET, never a secret")
    if not re.match(r"/|~/|s3://[^/]", location):
        # Airflow's processes do not share a working directory.
        raise ValueError("it must be an absolute path or an s3:// URL")
    return os.path.expanduser(location).rstrip("/") or "/"


Place = Annotated[str, AfterValidator(_place)]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Compression = Literal["none", "zstd", "gzip", "snappy", "brotli", "lz4", "bz2", "xz"]


def _names(value: Any) -> Any:
    return list(filter(str.strip, value.split(","))) if isinstance(value, str) else value


class RunConfig(BaseModel):
    """How a lake's tasks run. What is decided depends on the lake's own settings alone."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    lake: Place
    export_to: Place | None = None
    export_format: Literal["parquet", "jsonl", "same"] = "parquet"
    export_compression: _Compression | None = None
    export_rows: Literal["kept", "dropped", "all"] = "kept"
    export_annotate: bool = False
    export_columns: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    max_rejected_share: _Fraction | None = None
    max_empty_share: _Fraction | None = None
    threads: int = Field(2, ge=1)
    memory: ByteSize | None = Field(None, ge=200_000_000)
    device: Literal["cpu", "cuda"] = "cpu"
    batch_size: ByteSize = Field(ByteSize(1_000_000_000), ge=1)
    batch_shards: int = Field(500, ge=1)
    partition_documents: int = Field(1_000_000, ge=1)
    small_work_bytes: ByteSize = Field(ByteSize(50_000_000), ge=0)

    @property
    def export_choices(self) -> dict[str, Any]:
        """Those of the export's further options that are set."""
        further = {"export_compression", "export_rows", "export_annotate", "export_columns"}
        return self.model_dump(mode="json", include=further, exclude_defaults=True)


class LakeConfig(RunConfig):
    """A lake with DAGs of its own, which take crawls from a landing folder."""

    name: str = DEFAULT
    landing: Place
    schedule: str | None = "@daily"
    timezone: ZoneInfo = ZoneInfo("UTC")
    since: date | None = None
    quiet_minutes: float = Field(10, ge=0)

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str | None) -> str | None:
        if schedule is None or schedule.lower() == "none":
            return None
        if not croniter.is_valid(schedule, strict=True):
            raise ValueError("it must be a cron expression, a preset such as @hourly, or none")
        return schedule

    @property
    def landing_folder(self) -> "Landing":
        from crawlsift.lake.landed import Landing

        return Landing(url=self.landing, ours=list(filter(None, (self.lake, self.export_to))))

    def _named(self, stem: str) -> str:
        return f"crawlsift_{stem}" + ("" if self.name == DEFAULT else f"_{self.name}")

    @property
    def ingest_dag_id(self) -> str:
        return self._named("ingest")

    @property
    def dedup_dag_id(self) -> str:
        return self._named("dedup")

    @property
    def pending_asset(self) -> str:
        return self._named("pending")

    @property
    def published_asset(self) -> str:
        return self._named("published")


KEYS = [key for key in LakeConfig.model_fields if key != "name"]


def load_lakes(environ: Mapping[str, str] = os.environ) -> dict[str, LakeConfig]:
    """The lakes by name, or none if nothing is configured. No lake is opened.

    The file at CRAWLSIFT_CONFIG has a table `[lakes.NAME]` for each. CRAWLSIFT_LAKE,
    CRAWLSIFT_LANDING and so on set the keys of the lake `default`, over those of the file.
    """
    path = environ.get("CRAWLSIFT_CONFIG")
    tables = _read_tables(path) if path else {}
    given = {key: value for key in KEYS if (value := environ.get(_variable(key)))}
    if given.keys() & {"lake", "landing"} or DEFAULT in tables:
        tables[DEFAULT] = tables.get(DEFAULT, {}) | given
    lakes = {name: _validated(name, table, path) for name, table in tables.items()}
    _require_own_folders(lakes)
    return lakes


def _variable(key: str) -> str:
    return f"CRAWLSIFT_{key.upper()}"


def _read_tables(path: str) -> dict[str, dict[str, Any]]:
    try:
        document = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}, which CRAWLSIFT_CONFIG names: {error}.") from None
    tables = document.pop("lakes", None)
    in_tables = isinstance(tables, dict) and all(isinstance(t, dict) for t in tables.values())
    if document or not in_tables:
        raise UsageError(
            f"{path} must hold only tables such as [lakes.{DEFAULT}], each with the keys lake and "
            "landing. Settings such as threshold belong in the lake's own crawlsift.toml."
        )
    return dict(tables)


def _validated(name: str, table: dict[str, Any], path: str | None) -> LakeConfig:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name):
        raise UsageError(
            f"{name!r} in {path} cannot name a lake: use up to 100 letters, digits, _ and -."
        )
    for key in table.keys() - KEYS:
        close = difflib.get_close_matches(key, KEYS, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(KEYS)}."
        raise UsageError(f"[lakes.{name}] in {path} has the unknown key {key}. {hint}")
    try:
        return LakeConfig(name=name, **table)
    except ValidationError as error:
        first = error.errors()[0]
    key = str(first["loc"][0])
    places = [_variable(key)] if name == DEFAULT else []
    if path:
        places.append(f"{key} of [lakes.{name}] in {path}")
    # The value is not repeated, since a wrong URL may hold a secret.
    why = first["msg"].removeprefix("Value error, ")
    problem = "is not set" if first["type"] == "missing" else f"is wrong: {why}"
    raise UsageError(f"{' or '.join(places)} {problem}.")


def _require_own_folders(lakes: dict[str, LakeConfig]) -> None:
    """Several lakes may read one landing folder, but each writes to places of its own."""
    owners = {config.landing: f"the landing folder of {name}" for name, config in lakes.items()}
    for name, config in lakes.items():
        for key, place in (("lake", config.lake), ("export_to", config.export_to)):
            if place in owners:
                raise UsageError(
                    f"{place} is both the {key} of {name} and {owners[place]}. "
                    "Give each a folder of its own."
                )
            if place:
                owners[place] = f"the {key} of {name}"
