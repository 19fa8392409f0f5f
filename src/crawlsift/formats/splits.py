"""The configs and splits of a folder, as Hugging Face's `datasets.load_dataset` finds them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from posixpath import normpath
from typing import Any, TypeAlias

from crawlsift.errors import CrawlError
from crawlsift.storage.folder import Folder

Splits: TypeAlias = dict[str, list[str]]
"""The paths in each."""

README, STANDALONE_CARD = "README.md", ".huggingface.yaml"
LONGEST_CARD = 256_000_000
NOT_EVALUATION = 2

_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}
_IN_NAME = {split: rf"(?:^|[-._ 0-9/])(?:{words})" for split, words in _WORDS.items()}
_IN_FOLDER = {split: re.compile(rf"{w}(?:[-._ 0-9][^/]*)?/") for split, w in _IN_NAME.items()}
_IN_FILE = {split: re.compile(rf"{w}[-._ 0-9][^/]*\Z") for split, w in _IN_NAME.items()}
_SHARDED = re.compile(r"data/(\w+(?:\.\w+)*)-[0-9]{5}-of-[0-9]{5}[^/]*\.[^/]*")
_FRONT_MATTER = re.compile(r"\s*---[\r\n]+(.*?)[\r\n]+---[ \t]*(?:[\r\n]|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Config:
    splits: Splits
    options: dict[str, Any] = field(default_factory=dict)
    """Whether it is the `default`, and the arguments of its loader."""
    features: list[Any] | None = None


def configs_of(root: Folder, files: Collection[str], paths: Collection[str]) -> dict[str, Config]:
    """Of the data at `paths`, among all `files`. None where nothing names a split."""
    try:
        if declared := dict(_declared(_card(root, files), paths)):
            return declared
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise CrawlError(
            f"The dataset card in {root.url} does not say which files are in which split: "
            f"{' '.join(str(error).split())}. Fix its YAML, or move it away."
        ) from None
    return {"default": Config(splits)} if (splits := splits_by_name(paths)) else {}


def splits_by_name(paths: Collection[str]) -> Splits:
    """By the first kind of name that any path has. Paths without it are in no split."""
    sharded: Splits = {}
    for found in filter(None, map(_SHARDED.fullmatch, paths)):
        sharded.setdefault(found[1], []).append(found[0])
    return sharded or _matching(_IN_FOLDER, paths) or _matching(_IN_FILE, paths)


def split_named(name: str) -> str | None:
    """The usual split that the name of a folder, or of another split, stands for."""
    return next((split for split, word in _IN_FOLDER.items() if word.search(f"{name}/")), None)


def rank_of(split: str | None) -> int:
    return {"test": 0, "validation": 1}.get(split_named(split or "") or "", NOT_EVALUATION)


def evaluation_ranks(configs: dict[str, Config]) -> dict[str, int]:
    """Of the paths in test and validation splits, which rank first so that they lose no row to
    training data. None if there is no such data."""
    ranks: dict[str, int] = {}
    for split, paths in (each for config in configs.values() for each in config.splits.items()):
        ranks |= {path: min(rank_of(split), ranks.get(path, NOT_EVALUATION)) for path in paths}
    evaluation = {path: rank for path, rank in ranks.items() if rank < NOT_EVALUATION}
    return evaluation if len(evaluation) < len(ranks) else {}


def _matching(patterns: dict[str, re.Pattern[str]], paths: Collection[str]) -> Splits:
    splits = {split: list(filter(pattern.search, paths)) for split, pattern in patterns.items()}
    return {split: own for split, own in splits.items() if own}


def _card(root: Folder, files: Collection[str]) -> dict[str, Any]:
    card: dict[str, Any] = {}
    for name in (name for name in (README, STANDALONE_CARD) if name in files):
        with root.open(name) as file:
            text = file.read(LONGEST_CARD).decode("utf-8-sig", "replace")
        if name == README:
            text = found[1] if (found := _FRONT_MATTER.match(text)) else ""
        if re.search("^configs:", text, re.MULTILINE):
            card |= _parsed(text)
    return card


def _parsed(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def _declared(card: dict[str, Any], paths: Collection[str]) -> Iterator[tuple[str, Config]]:
    """Those of its configs that have a file here."""
    infos = card.get("dataset_info") or []
    infos = infos if isinstance(infos, list) else [infos]
    features = {info.get("config_name", "default"): info.get("features") for info in infos}
    for declared in card.get("configs") or ():
        options = dict(declared)
        name, files = options.pop("config_name"), options.pop("data_files", None)
        folder = f"{normpath(options.pop('data_dir', None) or '.')}/".removeprefix("./")
        inside = {path[len(folder) :]: path for path in paths if path.startswith(folder)}
        if files is None:
            found = splits_by_name(inside) or {"train": list(inside)}
        else:
            found = {split: _globbed(globs, inside) for split, globs in _globs(files).items()}
        if splits := {split: [inside[path] for path in own] for split, own in found.items() if own}:
            yield str(name), Config(splits, options, features.get(name))


def _globs(data_files: Any) -> dict[str, list[str]]:
    if isinstance(data_files, list) and all(isinstance(each, dict) for each in data_files):
        data_files = {str(each["split"]): each["path"] for each in data_files}
    by_split = data_files if isinstance(data_files, dict) else {"train": data_files}
    return {split: [own] if isinstance(own, str) else own for split, own in by_split.items()}


def _globbed(globs: list[str], paths: Collection[str]) -> list[str]:
    from fsspec.utils import glob_translate

    found: list[str] = []
    for glob in map(normpath, globs):
        # An export's own card names every file, which may be too many to match each against all.
        found += [glob] if glob in paths else filter(re.compile(glob_translate(glob)).match, paths)
    return list(dict.fromkeys(found))
