"""The items of a reference set, and what the user should know of those too short to look for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawlsift.errors import CrawlsiftError
from crawlsift.formats.columns import ColumnError
from crawlsift.formats.items import Item, read_items, usual_column
from crawlsift.formats.listing import is_shard
from crawlsift.storage.folder import Folder


class Reference(NamedTuple):
    """One column of one file. Joined columns would hide a short question behind its answer."""

    file: str
    column: str | None
    items: list[Item]

    def tally(self, tokens: NDArray[np.int64], length: int, least: int) -> dict[str, Any]:
        return {
            "file": self.file,
            "column": self.column,
            "items": len(self.items),
            "whole": int(np.count_nonzero((tokens >= least) & (tokens < length))),
            "too_short": int(np.count_nonzero(tokens < least)),
        }


def read_references(
    files: Sequence[Folder], columns: Sequence[str], id_column: str
) -> list[Reference]:
    """Each shard must have one of `columns`, and each of those must be in some shard."""
    references = []
    missing: dict[str, ColumnError] = {}
    for file in files:
        if not is_shard(file.name):
            references.append(Reference(file.url, None, list(read_items(file, []))))
            continue
        before = len(references)
        names = columns or [usual_column(file)]
        for column in dict.fromkeys(names):
            try:
                items = list(read_items(file, [column], id_column))
            except ColumnError as error:
                missing[column] = error
            else:
                references.append(Reference(file.url, column, items))
        if len(references) == before:
            raise missing[names[0]]
    for column, lacking in missing.items():
        if not any(reference.column == column for reference in references):
            raise lacking
    if not any(item.text for reference in references for item in reference.items):
        raise CrawlsiftError(f"There is no text in {', '.join(file.url for file in files)}.")
    return references


def warnings_of(counts: list[dict[str, Any]], least: int) -> list[str]:
    warnings = []
    for count in counts:
        where = count["file"] + (f", column {count['column']}" if count["column"] else "")
        if not count["items"]:
            warnings.append(f"There is no text in {where}.")
        elif count["too_short"]:
            warnings.append(
                f"In {where}, {count['too_short']:,} of {count['items']:,} items have under "
                f"{least} tokens and were not looked for. --min-tokens lowers that limit."
            )
    return warnings
