"""What a user may ask of an export, by `export`, `dedupe` or the DAG."""

from collections.abc import Iterable
from operator import not_
from typing import Any, Self

from pydantic import Field

from crawlsift.errors import UsageError
from crawlsift.formats.listing import CODECS, strip_codec
from crawlsift.lake.records import Record

_FORMATS = ("parquet", "jsonl", "same")
_COMPRESSIONS = ("none", "zstd", "gzip", "snappy", "brotli", "lz4", "bz2", "xz")
_ROWS = ("kept", "dropped", "all")


class ExportOptions(Record):
    format: str = "parquet"
    compression: str | None = None
    """None for the format's usual one, or under `same` the source's."""
    rows: str = "kept"
    annotate: bool = False
    columns: list[str] = []
    signatures: bool = False
    mirrors: list[str] = []
    """For `dedupe`, a fingerprint of the place of each source. Rows are then copied from those."""

    against: str = Field(default="", exclude_if=not_)
    """The fingerprint of its references, whose ids the annotations have."""

    @property
    def is_flat(self) -> bool:
        """Whether the files lie in the folder itself, and not in one for each crawl."""
        return len(self.mirrors) == 1

    @classmethod
    def checked(
        cls,
        format: str,
        compression: str | None,
        rows: str,
        columns: str | Iterable[str] | None,
        **others: Any,
    ) -> Self:
        plain = strip_codec(format.strip())  # it may be written as the end of a file's name
        compression = compression or format.strip()[len(plain) + 1 :]
        codec = CODECS.get(compression.strip().lower(), compression)
        options = cls(
            format=_one_of("format", plain, _FORMATS),
            compression=_one_of("compression", codec, _COMPRESSIONS) if codec else None,
            rows=_one_of("choice of rows", rows, _ROWS),
            columns=[columns] if isinstance(columns, str) else list(columns or ()),
            **others,
        )
        if options.signatures and (options.format == "same" or options.columns):
            raise UsageError("--signatures has columns of its own: no --format same or --column.")
        if options.signatures and options.rows != "kept":
            raise UsageError("--signatures is for the kept documents: leave out --rows.")
        return options


def _one_of(name: str, given: str, known: tuple[str, ...]) -> str:
    if (value := given.strip().lower()) not in known:
        choices = f"{', '.join(known[:-1])} or {known[-1]}"
        raise UsageError(f"The {name} is {value!r}, but must be {choices}.")
    return value
