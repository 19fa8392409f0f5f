"""The errors that a user can fix. Each message names the cause and the way out."""

import re
from collections.abc import Mapping, Sequence
from typing import Any


class CrawlsiftError(Exception):
    """An error in the data, the lake or the machine. The CLI exits with 1."""


class UsageError(CrawlsiftError):
    """A wrong argument or setting. The CLI exits with 2."""


class IngestError(CrawlsiftError):
    """Some crawls failed. The others are published, and `result` is the run's summary."""

    def __init__(self, result: dict[str, Any]) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return "\n".join(f"{name} failed: {why}" for name, why in self.result["failed"].items())


class CrawlError(CrawlsiftError):
    """An error in one crawl, which holds up no other."""


class BadFileError(CrawlError):
    """Source files that cannot be read, which `on_bad_file = "skip"` passes over."""

    MOST_NAMED = 10

    def __init__(self, causes: Mapping[str, str], can_skip: bool = True) -> None:
        super().__init__(causes, can_skip)
        self.can_skip = can_skip
        """False if one lacks a column, since the settings may be to blame for that."""
        self.causes = dict(causes)
        """By each file's path, a sentence that names it."""

    def __str__(self) -> str:
        causes = list(self.causes.values())
        skip = "pass over it with the setting on_bad_file=skip (--on-bad-file skip)"
        if len(causes) == 1:
            return causes[0] + f" Fix the file, or {skip}." * self.can_skip
        steps = [f"Fix each file, or {skip}."] * self.can_skip
        more = ["More files cannot be read."] * (len(causes) > self.MOST_NAMED)
        return "\n".join([*causes[: self.MOST_NAMED], *more, *steps])


class DataError(CrawlError):
    """Values that SQL cannot work on. The same rows would fail again, on any machine."""


class DamageError(CrawlError):
    """A file of the lake that is missing or damaged."""


class StorageError(CrawlsiftError):
    """A store that did not answer, which says nothing about its files. Trying again may help."""


class AccessError(StorageError, CrawlError):
    """A store that refused: no such bucket, or no right to it. Other crawls may lie elsewhere."""


def first_few(names: Sequence[str], shown: int = 5) -> str:
    """For a message, as in `a, b and 7 more`."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def changed_error(what: str) -> CrawlError:
    return CrawlError(f"{what} changed during the run. Run again once it is finished.")


def raise_storage_error_in(error: Exception) -> None:
    """DuckDB passes on an error of a Python file system only as the text of a traceback."""
    if found := re.search(r"^(Storage|Access)Error: (.+)", str(error), re.MULTILINE):
        raise (AccessError if found[1] == "Access" else StorageError)(found[2]) from error
