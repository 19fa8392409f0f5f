"""The dataset card, by which Hugging Face's `datasets.load_dataset` knows the data files."""

import glob
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import xxhash

from crawlsift.formats.listing import file_type, strip_codec
from crawlsift.storage.folder import Folder

_README = "README.md"
# Arrow, pandas and Spark take every file of a folder for data, unless its name starts with . or _.
_HIDDEN = ".huggingface.yaml"
_SEAL = "# Written by crawlsift, which leaves it alone once it is edited: {}\n"
_SEALED = re.compile(_SEAL.format("(?P<checksum>[0-9a-f]{16})").encode())
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_LONGEST_CARD = 256_000_000
_SPLITS = (
    dict.fromkeys(("train", "training"), "train")
    | dict.fromkeys(("validation", "valid", "dev", "val"), "validation")
    | dict.fromkeys(("test", "testing", "eval", "evaluation"), "test")
)
_UNFINISHED = "This export is not finished. Run it again."


def write_card(
    folder: Folder,
    files: Mapping[str, int],
    hints: Mapping[str, dict[str, Any]],
    contents: list[str] | None,
) -> None:
    """`files` has their rows, and `contents` their checksums. With none, loading fails."""
    cards = {name: _card_at(folder, name) for name in (_README, _HIDDEN)}
    formats = {path: _format_of(path) for path in files}
    # One builder reads all the files of a data set.
    usual = next(iter(Counter(filter(None, formats.values())).most_common()), ("", 0))[0]
    name = _HIDDEN if {"parquet", "arrow"} & {*formats.values()} else _README
    if not usual or b"" in cards.values() or not files.keys().isdisjoint(cards):
        name = ""
    for other, card in cards.items():
        if card and other != name:
            folder.delete(other)
    if name:
        listed = [path for path in files if formats[path] == usual]
        listed = [path for path in listed if files[path]] or listed  # an empty one is refused
        own = {"sample_by": "document"} if usual == "text" else hints.get(usual, {})
        if contents is None:
            card = _card(name, [_UNFINISHED], dict(own))
        else:
            # `datasets` caches by the folder's name and the card, and never looks at the files.
            checksum = xxhash.xxh3_128_hexdigest(" ".join(contents).encode())
            card = _card(name, listed, {"description": f"Contents {checksum}", **own})
        if card != cards[name]:
            folder.write(name, card)


def _format_of(path: str) -> str | None:
    kind = file_type(path)
    return kind.format if kind else "text" if strip_codec(path).endswith(".txt") else None


def _card_at(folder: Folder, name: str) -> bytes | None:
    """None if there is none, and empty if it is the user's."""
    if not (info := folder.info(name)):
        return None
    card = folder.read(name) if info.size < _LONGEST_CARD else b""
    seal = _SEALED.search(card)
    is_ours = seal and seal["checksum"].decode() == xxhash.xxh3_64_hexdigest(_SEALED.sub(b"", card))
    return card if is_ours else b""


def _card(name: str, paths: Collection[str], hints: dict[str, Any]) -> bytes:
    features = hints.pop("features", None)
    lines = ["configs:", "- config_name: default"]
    lines += [f"  {key}: {_spelled(value)}" for key, value in hints.items()]
    lines += ["  data_files:"]
    for split, own in _by_split(paths).items():
        lines += [f"  - split: {split}", "    path:"]
        lines += [f"    - {_spelled(glob.escape(path))}" for path in sorted(own)]
    if features:
        lines += ["dataset_info:", "  features:", *(f"  - {_spelled(each)}" for each in features)]
    head, tail = "".join(f"{line}\n" for line in lines), ""
    if name == _README:
        head = f"---\n{head}"
        tail = "---\n\nExported by crawlsift. `_manifest.json` has the settings and the counts.\n"
    seal = _SEAL.format(xxhash.xxh3_64_hexdigest(f"{head}{tail}".encode()))
    return f"{head}{seal}{tail}".encode()


def _by_split(paths: Collection[str]) -> dict[str, list[str]]:
    """By the names that `datasets` itself takes for splits, if every path has one."""
    splits: dict[str, list[str]] = {}
    for path in sorted(paths):
        words = re.split(r"[-._ 0-9/]", path)
        if not (split := next(filter(None, map(_SPLITS.get, words)), None)):
            return {"train": list(paths)}
        splits.setdefault(split, []).append(path)
    return splits


def _spelled(value: Any) -> str:
    """JSON is YAML, but for the characters that YAML takes only as escapes."""
    return _NOT_YAML.sub(lambda c: f"\\u{ord(c[0]):04x}", json.dumps(value, ensure_ascii=False))
