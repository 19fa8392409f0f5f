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
    "noisy": _DEFAULT | dict(fuzzy=0.93, threshold=1.0, boilerplate="compare"),
    "paraphrase": _DEFAULT | dict(embedding="minilm"),
    "gpt3": _PLAIN | dict(analyzer="whitespace", shingle_size=1, num_hashes=10, bands=1, rows=10),
    "fineweb": _PLAIN | dict(shingle_size=5, num_hashes=112, bands=14, rows=8, scope="crawl"),
    "curator": _PLAIN
    | dict(token_level="char", shingle_size=24, num_hashes=260, bands=20, rows=13),
    "milvus": _PLAIN | dict(shingle_size=3, num_hashes=256, bands=128, rows=2, seed=1234),
}

# Every preset resets these. To add one would change what the released presets do.
_ALWAYS_RESET = frozenset(
    {"analyzer", "token_level", "shingle_size", "num_hashes", "seed", "bands", "rows", "scope"}
    | _PLAIN.keys()
)
_RESET_IF_PRESET = object()


def changes_of(preset: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A preset replaces another one whole, but leaves a threshold that the user chose."""
    undone = {name: _RESET_IF_PRESET for own in PRESETS.values() for name in own.keys() - _DEFAULT}
    return undone | {name: defaults[name] for name in _ALWAYS_RESET} | PRESETS[preset]


def _own(preset: Mapping[str, Any]) -> dict[str, Any]:
    """What tells that it is in force, also in a lake of an earlier edition."""
    return {name: preset[name] for name in preset.keys() - _DEFAULT.keys() - _PLAIN.keys()}


def applied(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The values after the changes, less those that go back to their default."""
    in_force = (preset for preset in PRESETS.values() if _own(preset).items() <= values.items())
    of_a_preset = {name for preset in in_force for name in preset}
    reset = {name for name, value in changes.items() if value is _RESET_IF_PRESET}
    after = {**values, **{name: changes[name] for name in changes.keys() - reset}}
    return {name: value for name, value in after.items() if name not in reset & of_a_preset}
