"""Every format that is read or written. A format's module is loaded when a file needs it."""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple


class Format(NamedTuple):
    extensions: tuple[str, ...]
    folder: str
    """Its `reading.py` has a `read`, which takes a `SourceFile`."""
    version: int = 1
    """Raise it when a file that was read before now gives other rows."""
    libraries: tuple[str, ...] = ()
    """The packages of which another version may give other rows."""
    imports: tuple[str, ...] = ()
    """What the reader imports only once it meets a file that needs it."""
    writer: str = ""
    """The module there whose `writing` takes a file, a schema and a `Style`."""
    copier: str = ""
    """The one whose `copier` gives a file's rows as it spells them."""


FORMATS = {
    "parquet": Format(("parquet", "parq", "pq"), "parquet", writer="writing"),
    "jsonl": Format(
        ("jsonl", "ndjson", "json"),
        "jsonl",
        version=2,
        writer="writing",
        copier="copying",
    ),
    "arrow": Format(("arrow", "arrows", "feather", "ipc"), "arrow", writer="writing"),
    "csv": Format(("csv",), "csv", version=3, writer="writing", copier="writing"),
    "tsv": Format(("tsv",), "csv", version=3, writer="writing", copier="writing"),
    "wet": Format(("warc.wet", "wet"), "warc"),
    "warc": Format(
        ("warc",),
        "warc",
        version=3,
        libraries=("resiliparse", "w3lib", "frostwork"),
        imports=("crawlsift.formats.warc.web_page",),
    ),
    "text": Format((), "text"),
}


def reader(format: str) -> Any:
    return import_module(f"{__package__}.{FORMATS[format].folder}.reading").read


def writer(format: str) -> Any:
    return import_module(f"{__package__}.{FORMATS[format].folder}.{FORMATS[format].writer}").writing


def copier(format: str) -> Any:
    return import_module(f"{__package__}.{FORMATS[format].folder}.{FORMATS[format].copier}").copier


def reader_identity(format: str) -> str | None:
    """Differs whenever the reader's rows may. None where it lacks a library, and cannot run.

    It is empty for a reader that is still as the first release had it, which noted none.
    """
    if FORMATS[format].version == 1 and not FORMATS[format].libraries:
        return ""
    libraries = [_installed(name) for name in FORMATS[format].libraries]
    parts = [f"{format} {FORMATS[format].version}", *filter(None, libraries)]
    return ", ".join(parts) if all(libraries) else None


@cache
def _installed(package: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return None
