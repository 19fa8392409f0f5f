"""A named key of a map or of JSON text, of which no schema says whether it is there."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats.columns import ColumnError, Place
from crawlsift.formats.json_types import holds_json
from crawlsift.formats.strings import last_field

_SHOWN = 60


class KeySearch:
    """Looks for the key in each batch, until some row has it."""

    def __init__(self, place: Place) -> None:
        assert place.key
        self._place, self._key = place, place.key
        self._is_found = False
        self._rows = 0
        self._others: dict[str, None] = {}

    def see(self, batch: pa.RecordBatch) -> None:
        if self._is_found:
            return
        self._rows += len(batch)
        values = last_field(batch, self._place)
        if holds_json(self._place.fields[-1]):
            found = (_reached(json.loads(text), self._key) for text in values.drop_null().tolist())
            keys = [key for some in found for key in some]
        else:
            keys = pc.unique(values.drop_null().keys).to_pylist()
        self._is_found = self._key in keys
        self._others |= dict.fromkeys(keys[: _SHOWN * (len(self._others) < _SHOWN)])

    def require_found(self) -> None:
        if self._rows and not self._is_found:
            above = self._place._replace(key=None).name
            others = ", ".join(repr(f"{above}.{key}"[:80]) for key in [*self._others][:_SHOWN])
            raise ColumnError(
                f"there is no column {self._place.name!r}: no row has that key. "
                + (f"Some have {others}." if others else f"{above!r} has no keys at all.")
            )


def _reached(value: Any, path: str) -> list[str]:
    """The path itself if it is there, and otherwise those beside the step that fails."""
    above = ""
    for key in path.split("."):
        if not isinstance(value, dict):
            return [above[:-1]] if above else []
        if key not in value:
            return [above + other for other in value]
        value, above = value[key], f"{above}{key}."
    return [path]
