"""Record models by name. The setting `record_model` holds a name, and the lake that file.

A name is made of the file's checksum, so whichever folder has it, it stands for the same model.
"""

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from typing import Any
from weakref import WeakSet

from xxhash import xxh3_128_hexdigest

from crawlsift.errors import UsageError
from crawlsift.storage.folder import Folder
from crawlsift.storage.opening import open_folder

MOST_BYTES = 200_000_000
FREQUENCIES = "crawlsift_term_frequencies"
_NAME = re.compile(r"models/[0-9a-f]{32}\.json")
# A quoted text, which is passed over; or a name, quoted or not, after `l.` or `r.` or not.
_TOKEN = re.compile(r"""'[^']*'|(\b[lr]\s*\.\s*)?(?:"((?:[^"]|"")+)"|(\w+))""", re.IGNORECASE)

_known: dict[str, bytes] = {}
_lakes: WeakSet[Folder] = WeakSet()


def look_in(lake: Folder) -> None:
    _lakes.add(lake)


def name_for(value: Any) -> Any:
    """What the setting holds for a user's path."""
    location = os.fspath(value) if isinstance(value, os.PathLike) else value or ""
    if not isinstance(location, str) or not location or _NAME.fullmatch(location):
        return location
    place = open_folder(location)
    if not (file := place.as_file()):
        raise ValueError("there is no such file. `crawlsift learn` makes one")
    if file.size > MOST_BYTES:
        raise ValueError(f"a model has at most {MOST_BYTES:,} bytes")
    try:
        return named(json.loads(place.parent.read(place.name)))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None


def named(model: Any) -> str:
    """Its name, which this process knows from now on. How its file was laid out plays no part."""
    try:
        fields = fields_in(model)
    except (LookupError, TypeError, AttributeError):
        fields = ()
    if not fields:
        raise ValueError("it is not a Splink model, as save_model_to_json writes one")
    if model.get("sql_dialect", "duckdb") != "duckdb":
        raise ValueError(f"it was made for {model['sql_dialect']}. Save it from Splink on DuckDB")
    data = as_file({key: value for key, value in model.items() if key != "linker_uid"})
    _known[name := _name_of(data)] = data
    return name


def as_file(model: dict[str, Any]) -> bytes:
    return json.dumps(model, indent=1, sort_keys=True).encode() + b"\n"


def _name_of(data: bytes) -> str:
    return f"models/{xxh3_128_hexdigest(data)}.json"


def held_in(lake: Folder, name: str) -> bytes | None:
    """None if the file is missing or damaged."""
    data = lake.read(name) if lake.info(name) else b""
    return data if _name_of(data) == name else None


def contents(name: str) -> bytes:
    if name not in _known:
        if not (data := next(filter(None, (held_in(lake, name) for lake in list(_lakes))), None)):
            raise UsageError(
                f"The lake's record model, {name}, is missing or damaged. Give it again: "
                "`crawlsift ingest LAKE --set record_model=FILE`."
            )
        _known[name] = data
    return _known[name]


def copy_to(lake: Folder, name: str) -> None:
    """If this process knows it. Where it does not, `contents` tells whoever needs it."""
    if name in _known and not held_in(lake, name):
        lake.write(name, _known[name])


@cache
def departures_of(name: str, scope: str) -> list[str]:
    """Where Splink itself would score otherwise. Such a model is refused, unless a lake has it."""
    model = json.loads(contents(name)) if name else {"comparisons": []}
    found = []
    if lacks_frequencies(model):
        found.append(
            "The record model adjusts for term frequencies, which Splink does not save. Without "
            "them, people with one common name would match. Count them once: "
            "`crawlsift learn SOURCE --model FILE -o model.json`."
        )
    if model.get("link_type") == "link_only" and scope != "across":
        found.append("The record model is link_only. Give it with --set scope=across.")
    return found


def lacks_frequencies(model: dict[str, Any]) -> bool:
    return bool(adjusted_columns(model)) and FREQUENCIES not in model


def adjusted_columns(model: dict[str, Any]) -> list[str]:
    """Those with term frequency adjustments, in lower case."""
    levels = (level for each in model["comparisons"] for level in each["comparison_levels"])
    weighted = (level for level in levels if level.get("tf_adjustment_weight", 1))
    columns = filter(None, (level.get("tf_adjustment_column") for level in weighted))
    return sorted({column.strip('"').lower() for column in columns})


@cache
def fields_of(name: str) -> tuple[str, ...]:
    return fields_in(json.loads(contents(name))) if name else ()


def fields_in(model: dict[str, Any]) -> tuple[str, ...]:
    """The columns that it compares, and then any others that it blocks on or counts."""
    levels = (level for each in model["comparisons"] for level in each["comparison_levels"])
    compared = list(columns_in(level["sql_condition"] for level in levels))
    rules = (rule["blocking_rule"] for rule in blocking_of(model))
    others = [*columns_in(rules, of_tables=True), *model.get(FREQUENCIES, ())]
    return _once([*compared, *others]) if compared else ()


def blocking_of(model: dict[str, Any]) -> list[dict[str, Any]]:
    rules = model.get("blocking_rules_to_generate_predictions", [])
    return [{"blocking_rule": rule} if isinstance(rule, str) else rule for rule in rules]


def columns_in(conditions: Iterable[str], of_tables: bool = False) -> tuple[str, ...]:
    """Splink writes the column x as x_l and x_r in a comparison, and as l.x and r.x in blocking."""
    found = []
    for condition in conditions:
        for table, quoted, bare in _TOKEN.findall(condition):
            name = bare or quoted.replace('""', '"')
            if of_tables and table:
                found.append(name)
            elif not of_tables and name[-2:].lower() in ("_l", "_r"):
                found.append(name[:-2])
    return _once(found)


def _once(names: list[str]) -> tuple[str, ...]:
    """Letter case does not tell columns apart."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name.lower(), name)
    return tuple(spellings.values())
