"""The dataset card, by which Hugging Face's `datasets.load_dataset` knows the data files."""

import glob
import json
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

import xxhash

from crawlsift.errors import first_few
from crawlsift.formats.listing import file_type, strip_codec
from crawlsift.formats.splits import (
    LONGEST_CARD,
    README,
    STANDALONE_CARD,
    Config,
    Splits,
    split_named,
)
from crawlsift.storage.folder import Folder

Labels: TypeAlias = list[tuple[str, str]] | None
"""Each config and split that a file is in. None where its crawl has no splits."""

CARDS = README, STANDALONE_CARD
_SEAL = "# Written by crawlsift, which leaves it alone once it is edited: {}\n"
_SEALED = re.compile(_SEAL.format("(?P<checksum>[0-9a-f]{16})").encode())
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_UNFINISHED = "This export is not finished. Run it again."
_MIXED = "Hugging Face's datasets reads only one format. To load it there, use --format parquet."


class Listed(NamedTuple):
    rows: int
    labels: Labels
    checksum: str | None


class CardHints(NamedTuple):
    """What the files do not tell."""

    by_format: dict[str, dict[str, Any]]
    """The arguments of its loader, and perhaps its `features`."""
    configs: dict[str, Config]
    """As the sources declare them, less their paths."""


def write_card(folder: Folder, files: Mapping[str, Listed], hints: CardHints | None) -> list[str]:
    """With no `hints` the export is unfinished, and loading fails. Returns warnings."""
    cards = {name: _card_at(folder, name) for name in CARDS}
    formats = {path: format for path in files if (format := _format_of(path))}
    # Arrow, pandas and Spark take every file for data, unless its name starts with . or _.
    name = STANDALONE_CARD if {"parquet", "arrow"} & {*formats.values()} else README
    if not formats or b"" in cards.values() or not files.keys().isdisjoint(cards):
        name = ""
    for other, card in cards.items():
        if card and other != name:
            folder.delete(other)
    if not name:
        return []
    configs, warnings = _failing(_UNFINISHED), list[str]()
    if hints:
        configs, warnings = _configs({path: files[path] for path in formats}, formats, hints)
    if (card := _card(name, configs)) != cards[name]:
        folder.write(name, card)
    return warnings


def _failing(message: str) -> dict[str, Config]:
    """`datasets` says that it cannot find this file."""
    return {"default": Config({"train": [message]})}


def _configs(
    files: Mapping[str, Listed], formats: Mapping[str, str], hints: CardHints
) -> tuple[dict[str, Config], list[str]]:
    by_config, warnings = _by_config(files), []
    if apart := [path for path, file in files.items() if file.labels == []]:
        warnings.append(f"As in the source, `datasets` has no split for {first_few(apart)}.")
    filled = {  # it refuses an empty file
        name: {split: own for split, paths in splits.items() if (own := _filled(paths, files))}
        for name, splits in by_config.items()
    }
    if any(filled.values()):
        lost = [f"{c}/{s}" for c, splits in by_config.items() for s in splits if s not in filled[c]]
        warnings += [f"No row is left in the split {first_few(lost)}."] * bool(lost)
        by_config = {name: splits for name, splits in filled.items() if splits}
    paths = [path for splits in by_config.values() for own in splits.values() for path in own]
    if len(used := sorted({formats[path] for path in paths})) != 1:
        warning = f"The output mixes {' and '.join(used)}. {_MIXED}"
        return _failing(_MIXED), [warning] * bool(used)
    options = dict(hints.by_format.get(used[0], {}))
    options |= {"sample_by": "document"} if used == ["text"] else {}
    features = options.pop("features", None)
    # `datasets` caches by the folder's name and the card, and never looks at the files.
    sums = " ".join(str(file.checksum) for file in files.values())
    options["description"] = f"Contents {xxhash.xxh3_128_hexdigest(sums.encode())}"
    configs = {}
    for name, splits in by_config.items():
        declared = hints.configs.get(name, Config({}))
        configs[name] = Config(splits, declared.options | options, features or declared.features)
    return configs, warnings


def _filled(paths: Collection[str], files: Mapping[str, Listed]) -> list[str]:
    return [path for path in paths if files[path].rows]


def _by_config(files: Mapping[str, Listed]) -> dict[str, Splits]:
    """Crawls that have no splits of their own are splits themselves, if all are named so."""
    plain = [path for path, file in files.items() if file.labels is None]
    named = {path: split_named(path.partition("/")[0]) if "/" in path else None for path in plain}
    configs: dict[str, Splits] = {}
    are_named = all(named.values())
    for path, (_, labels, _) in sorted(files.items()):
        if labels is None:
            labels = [("default", (are_named and named[path]) or "train")]
        for config, split in labels:
            configs.setdefault(config, {}).setdefault(split, []).append(path)
    return configs


def _format_of(path: str) -> str | None:
    kind = file_type(path)
    return kind.format if kind else "text" if strip_codec(path).endswith(".txt") else None


def _card_at(folder: Folder, name: str) -> bytes | None:
    """None if there is none, and empty if it is the user's."""
    if not (info := folder.info(name)):
        return None
    card = folder.read(name) if info.size < LONGEST_CARD else b""
    seal = _SEALED.search(card)
    is_ours = seal and seal["checksum"].decode() == xxhash.xxh3_64_hexdigest(_SEALED.sub(b"", card))
    return card if is_ours else b""


def _card(name: str, configs: dict[str, Config]) -> bytes:
    lines, infos = ["configs:"], []
    for config_name, config in configs.items():
        lines += [heading := f"- config_name: {_spelled(config_name)}"]
        lines += [f"  {_spelled(key)}: {_spelled(value)}" for key, value in config.options.items()]
        lines += ["  data_files:"]
        for split, own in config.splits.items():
            lines += [f"  - split: {_spelled(split)}", "    path:"]
            lines += [f"    - {_spelled(glob.escape(path))}" for path in own]
        if config.features:
            infos += [heading, "  features:", *(f"  - {_spelled(f)}" for f in config.features)]
    lines += ["dataset_info:", *infos] if infos else []
    head, tail = "".join(f"{line}\n" for line in lines), ""
    if name == README:
        head = f"---\n{head}"
        tail = "---\n\nExported by crawlsift. `_manifest.json` has the settings and the counts.\n"
    seal = _SEAL.format(xxhash.xxh3_64_hexdigest(f"{head}{tail}".encode()))
    return f"{head}{seal}{tail}".encode()


def _spelled(value: Any) -> str:
    """JSON is YAML, but for the characters that YAML takes only as escapes."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return _NOT_YAML.sub(lambda c: f"\\u{ord(c[0]):04x}", text)
