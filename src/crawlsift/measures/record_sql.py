"""Running a Splink model's SQL on records whose fields are all held as text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice, product

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.errors import UsageError
from crawlsift.native.arrays import Numbers
from crawlsift.record_models import columns_in

# Learned models compare these. They are worked out once for each record, and not for each pair.
_PLACEHOLDERS = "na|n a|nan|null|none|unknown|missing|not available"
_START = "left(CAST({} AS VARCHAR), 300)"
CLEANED = (
    f"nullif(regexp_replace(trim(regexp_replace(lower(strip_accents({_START})), "
    rf"'[^\pL\pN]+', ' ', 'g')), '^({_PLACEHOLDERS})$', ''), '')"
)
WORDS = f"list_sort(list_distinct(string_split({CLEANED}, ' ')))"
SHORT = f"left({CLEANED}, 200)"
_JOINED = f"regexp_replace(lower({_START}), '[-/]', '', 'g')"
FIGURES = f"regexp_extract_all({CLEANED}, '[0-9]+')"
_CODE = "[a-z]+[0-9][a-z0-9]+|[0-9]+[a-z]+[0-9][a-z0-9]*|[0-9][0-9][0-9][0-9][0-9][a-z0-9]*"
CODES = f"regexp_extract_all({_JOINED}, '{_CODE}')"
"""Such as model numbers."""
STEMS = rf"regexp_extract_all({CLEANED}, '(?:^| )(\pL\pL\pL\pL)', 1)"
"""How its longer words begin, which most slips leave alone."""
_PREPARED = (WORDS, SHORT, FIGURES, CODES, STEMS)
# How a blocking rule that any release has learned reads a field.
_LEARNED_FIELD = re.compile(
    r"""lower\((?:strip_accents\(|left\()+CAST\([lr]\."(?:[^"]|"")+" AS VARCHAR\)"""
)
_TYPES = ("VARCHAR", "DOUBLE", "TIMESTAMP", "DATE", "VARCHAR[]", "DOUBLE[]", "JSON")
_MOST_TYPINGS = len(_TYPES) ** 3
_BYTES_AT_ONCE = 16_000_000


def is_learned(rule: str) -> bool:
    rest, count = _LEARNED_FIELD.subn("", rule)
    return count > 0 and not columns_in([rest], of_tables=True)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def require_splink() -> None:
    try:
        import splink  # noqa: F401
    except ImportError:
        raise UsageError(
            "Matching records field by field needs the extra `records`. In crawlsift's folder, "
            "run: pip install '.[records]'"
        ) from None


def confined(**config: str) -> duckdb.DuckDBPyConnection:
    """A model's SQL reaches no file and no network, and gives the same in any time zone."""
    off = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
    connection = duckdb.connect(config={"threads": 1, **dict.fromkeys(off, False), **config})
    connection.execute("SET GLOBAL lambda_syntax = 'ENABLE_SINGLE_ARROW'")  # as Splink writes them
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")
    return connection


_database = cache(confined)


@contextmanager
def _cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with _database().cursor() as cursor:
            yield cursor
    except duckdb.Error as error:
        raise UsageError(f"The record model's SQL fails. {str(error).splitlines()[0]}") from None


def selected(table: pa.Table, expressions: Sequence[str]) -> pa.Table:
    """In the order of the rows."""
    with _cursor() as cursor:
        return cursor.from_arrow(table).select(", ".join(expressions)).to_arrow_table()


def typed(field: str, kind: str) -> str:
    """A list is held as JSON."""
    value = f"TRY_CAST({quoted(field)} AS JSON)" if kind.endswith("]") else quoted(field)
    return f"TRY_CAST({value} AS {kind})"


def settle_types(sql: str, columns: Mapping[str, str], types: dict[str, str]) -> None:
    """Add to `types` the first under which an expression makes sense.

    `columns` gives the field that each of its columns is. Types come from the model and not from
    the files, since one file has 7 where another has "7".
    """
    open_ = sorted(set(columns.values()) - types.keys())
    alike = ([kind] * len(open_) for kind in _TYPES)
    errors = []
    with _cursor() as cursor:
        for kinds in (*alike, *islice(product(_TYPES, repeat=len(open_)), _MOST_TYPINGS)):
            tried = types | dict(zip(open_, kinds, strict=True))
            nulls = [f"NULL::{tried[field]} AS {quoted(name)}" for name, field in columns.items()]
            try:
                cursor.sql(f"SELECT {', '.join([*nulls, '0'])}").select(sql)
            except duckdb.BinderException as error:
                errors.append(error)
            else:
                types |= tried
                return
        raise errors[0]


def require_steady(sql: str) -> None:
    """Refuse what would score a pair otherwise on another run."""
    import sqlglot
    from sqlglot import exp

    unsteady = (exp.Rand, exp.Uuid, exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp)
    for node in sqlglot.parse_one(sql, read="duckdb").find_all(exp.Func):
        name = (spelled := node.sql("duckdb")).partition("(")[0].lower()
        is_age_now = name == "age" and len(node.expressions) < 2
        if isinstance(node, unsteady) or is_age_now or name in _unsteady_functions():
            raise UsageError(f"The record model uses {spelled}, which varies by run.")


@cache
def _unsteady_functions() -> set[str]:
    with _cursor() as cursor:
        found = cursor.sql(
            "SELECT function_name FROM duckdb_functions() WHERE stability <> 'CONSISTENT'"
        )
        # DuckDB calls the last two consistent, though they read the clock.
        return {name for (name,) in found.fetchall()} - {"age", "error"} | {
            "current_localtime",
            "current_localtimestamp",
        }


class Levels:
    """Which level of each comparison a pair of records is at: the first whose condition holds."""

    def __init__(self, comparisons: Sequence[Sequence[str]]) -> None:
        self.types: dict[str, str] = {}
        """By the field's name in lower case."""
        self._cases, self._prepared = [], {}
        for conditions in comparisons:
            whens = (
                f"WHEN ({'true' if sql.strip().upper() == 'ELSE' else sql}\n) THEN {number}"
                for number, sql in enumerate(conditions)
            )
            case = f"CASE {' '.join(whens)} ELSE {len(conditions)} END"
            # A field is a list of any length, and never an array of a fixed one.
            case = re.sub(r"(?i)\barray_cosine_similarity\b", "list_cosine_similarity", case)
            fields = columns_in([case])
            sides = {f"{field}_{side}": field.lower() for field in fields for side in "lr"}
            settle_types(case, sides, self.types)
            for field, (number, recipe) in product(fields, enumerate(_PREPARED)):
                case = self._hoisted(case, field, f"{field} prepared {number}", recipe)
            for field in set(fields).intersection(columns_in([case])):
                self._prepared[field.lower()] = typed(field, self.types[field.lower()])
            self._cases.append(case)

    def _hoisted(self, case: str, field: str, name: str, recipe: str) -> str:
        for side in ("_l", "_r"):
            if (sql := recipe.format(quoted(field + side))) in case:
                self._prepared[name] = recipe.format(typed(field, self.types[field.lower()]))
                case = case.replace(sql, quoted(name + side))
        return case

    def prepared(self, records: pa.Table) -> pa.Table:
        found = selected(records, list(self._prepared.values()))
        return found.rename_columns(list(self._prepared)).combine_chunks()

    def of(self, prepared: pa.Table, later: Numbers, earlier: Numbers) -> NDArray[np.int32]:
        """A row for each comparison. Where no level holds, the number after the last."""
        names = [f"{name}_{side}" for side in "lr" for name in prepared.column_names]
        levels = np.empty((len(self._cases), len(later)), np.int32)
        step = max(_BYTES_AT_ONCE * len(prepared) // max(prepared.nbytes, 1), 1)
        for some in (slice(at, at + step) for at in range(0, len(later), step)):
            sides = (prepared.take(side[some]).columns for side in (earlier, later))
            found = selected(pa.table(list(chain(*sides)), names), self._cases)
            levels[:, some] = [column.to_numpy() for column in found]
        return levels
