"""Named sets of settings. The docs give the measurements behind each."""

from collections.abc import Mapping
from typing import Any

_DEFAULT: dict[str, Any] = dict(edition=2)
_PLAIN: dict[str, Any] = dict(boilerplate="compare", keep_distinct=False, reposts=False)

PRESETS: dict[str, dict[str, Any]] = {
    "web": _DEFAULT,
    "plain": _PLAIN,
    "code": _DEFAULT | dict(analyzer="code"),
    "chat": _DEFAULT | dict(roles=("system", "user"), analyzer="code", threshold=1.0),
    "records": _PLAIN | dict(token_level="char", shingle_size=3, threshold=0.5),
    "noisy": _DEFAULT | dict(fuzzy=0.55, threshold=1.0, boilerplate="compare"),
    "paraphrase": _DEFAULT | dict(embedding="minilm"),
    "gpt3": _PLAIN | dict(analyzer="whitespace", shingle_size=1, num_hashes=10, bands=1, rows=10),
    "fineweb": _PLAIN
    | dict(shingle_size=5, num_hashes=112, bands=14, rows=8, scope="crawl", group_by=("dump",)),
    "curator": _PLAIN
    | dict(token_level="char", shingle_size=24, num_hashes=260, bands=20, rows=13),
    "milvus": _PLAIN | dict(shingle_size=3, num_hashes=256, bands=128, rows=2, seed=1234),
}

_RESET = {name for preset in PRESETS.values() for name in preset} - _DEFAULT.keys()


def changes_of(preset: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A preset replaces any other whole: what only the others set goes back to its default."""
    return {name: defaults[name] for name in _RESET} | PRESETS[preset]
