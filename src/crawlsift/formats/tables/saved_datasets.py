"""The files of a folder that Hugging Face's `save_to_disk` wrote.

Beside them lie the caches of each later `map`, and shards and splits from earlier saves.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from crawlsift.storage.folder import Folder

STATE, INFO = "state.json", "dataset_info.json"


def data_files(root: Folder, splits: bool) -> Iterator[str]:
    names = json.loads(root.read("dataset_dict.json"))["splits"] if splits else []
    for prefix in [f"{name}/" for name in names] or [""]:
        state = json.loads(root.read(f"{prefix}state.json"))
        if state.get("_indices_data_files"):
            raise ValueError("an index picks its rows. Save it again after flatten_indices()")
        yield from (prefix + file["filename"] for file in state["_data_files"])


def records(root: Folder, splits: bool) -> dict[str, Any]:
    """What `load_from_disk` reads besides those files, by path."""
    found = {"dataset_dict.json": json.loads(root.read("dataset_dict.json"))} if splits else {}
    prefixes = [f"{name}/" for name in found["dataset_dict.json"]["splits"]] if splits else [""]
    for path in (prefix + name for prefix in prefixes for name in (STATE, INFO)):
        with suppress(FileNotFoundError, ValueError):  # then the source does not load either
            found[path] = json.loads(root.read(path))
    return found
