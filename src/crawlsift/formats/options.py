"""How the files of one crawl are read."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """An empty name or glob stands for the usual ones."""

    text_columns: tuple[str, ...] = ()
    id_column: str = ""
    url_column: str = ""
    include: str = ""
    max_document_bytes: int = 64_000_000
    on_bad_file: Literal["fail", "skip"] = "fail"
    format: str = ""
    no_header: bool = False
    encoding: str = ""
    roles: tuple[str, ...] = ()
    edition: int = 2
    record_fields: tuple[str, ...] = ()
    """In place of `text_columns`: the text names each of these, beside its value."""
