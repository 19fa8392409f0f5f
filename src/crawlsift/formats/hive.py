"""The columns that folders such as `lang=en/` stand for."""

import re
from urllib.parse import unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_partition(folder: str) -> bool:
    return folder.find("=") > 0


def partitions(path: str) -> dict[str, str | None]:
    """Of two folders that name one column, the inner one counts."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if is_partition(folder))
    return {
        unquote(name): None if value in (_NULL, "") else unquote(value) for name, value in pairs
    }


def dump_in(path: str) -> dict[str, str | None]:
    """Common Crawl and the corpora made from it name a folder for each dump."""
    found = re.search(r"(?:^|/)(CC-MAIN-[0-9]{4}-[0-9]+)/", path)
    return {"dump": found[1]} if found else {}
