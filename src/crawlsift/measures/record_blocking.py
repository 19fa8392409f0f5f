"""A model's blocking rules as keys: records that a rule pairs have a key in common."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from numpy.typing import NDArray
from sqlglot import exp

from crawlsift.errors import UsageError
from crawlsift.measures.record_sql import (
    is_learned,
    quoted,
    require_steady,
    selected,
    settle_types,
    typed,
)
from crawlsift.minhash.signing import hash_strings
from crawlsift.native.arrays import Numbers

_MOST_ELEMENTS = 32


class Blocking:
    """A rule's key is made of its equalities. What else it asks for is left to the scores."""

    def __init__(self, rules: list[dict[str, Any]], types: dict[str, str]) -> None:
        self._types = dict(types)
        self._keys: list[str] = []
        for number, rule in enumerate(rules):
            require_steady(rule["blocking_rule"])
            lists = [name.strip('"').lower() for name in rule.get("arrays_to_explode", ())]
            self._types |= {n: "VARCHAR[]" for n in lists if self._types.get(n) != "DOUBLE[]"}
            tree = sqlglot.parse_one(rule["blocking_rule"], read="duckdb")
            for branch, condition in enumerate(_terms(tree, exp.Or)):
                sides = list(zip(*_equalities(condition), strict=True)) or [()]
                for parts in dict.fromkeys(sides):
                    self._add(f"{number}.{branch}", parts, lists)

    def _add(self, tag: str, parts: tuple[exp.Expr, ...], lists: list[str]) -> None:
        """As SQL for a list of texts, which has one unless the rule explodes arrays."""
        texts = (f"to_json({part.sql('duckdb')})::VARCHAR" for part in parts)
        sql = f"[{' || chr(10) || '.join([repr(tag), *texts])}]"
        fields = {c.name.lower() for part in parts for c in part.find_all(exp.Column)}
        for name in map(quoted, sorted(fields.intersection(lists))):
            sql = f"flatten([{sql} FOR {name} IN {name}[:{_MOST_ELEMENTS}]])"
        settle_types(sql, {field: field for field in fields}, self._types)
        self._keys.append(sql)

    def keys(self, records: pa.Table) -> Iterator[tuple[NDArray[np.uint64], Numbers]]:
        """For each rule, keys and their rows."""
        if not self._keys:
            return
        columns = [f"{typed(name, kind)} AS {quoted(name)}" for name, kind in self._types.items()]
        for lists in selected(selected(records, columns), self._keys).combine_chunks():
            texts = pc.list_flatten(lists).combine_chunks()
            rows = pc.list_parent_indices(lists).filter(texts.is_valid())
            yield hash_strings(texts.drop_null()), rows.to_numpy()


def pairing_condition(rules: list[dict[str, Any]]) -> str:
    """Splink scores only the pairs that a rule makes, so a rule on `tenant` keeps tenants apart.

    Empty for the rules that `learn` writes, which only save work, unless a user has added to them.
    """
    if all(is_learned(rule["blocking_rule"]) for rule in rules):
        return ""
    conditions = []
    for rule in rules:
        tree = sqlglot.parse_one(rule["blocking_rule"], read="duckdb")
        lists = {name.strip('"').lower() for name in rule.get("arrays_to_explode", ())}
        tree = tree.transform(partial(_with_lists_compared, lists))
        for column in [column for column in tree.find_all(exp.Column) if column.table]:
            column.replace(exp.column(f"{column.name}_{column.table.lower()}", quoted=True))
        conditions.append(f"({tree.sql('duckdb')})")
    return " OR ".join(conditions)


def _with_lists_compared(lists: set[str], node: exp.Expr) -> exp.Expr:
    """An equality of exploded arrays holds if it does for any two items."""
    names = {column.name.lower() for column in node.find_all(exp.Column)}
    if not (isinstance(node, exp.EQ) and names & lists):
        return node
    if isinstance(node.left, exp.Column) and isinstance(node.right, exp.Column):
        sides = [
            exp.cast(exp.cast(side, "JSON"), "TEXT[]", dialect="duckdb")
            for side in (node.left, node.right)
        ]
        return exp.Anonymous(this="list_has_any", expressions=sides)
    raise UsageError("In a blocking rule, an exploded array can only be compared as it is.")


def _terms(tree: exp.Expr, kind: type[exp.Connector]) -> list[exp.Expr]:
    tree = tree.unnest()
    if not isinstance(tree, kind):
        return [tree]
    return [*_terms(tree.left, kind), *_terms(tree.right, kind)]


def _equalities(condition: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """The side of l and that of r, each as an expression on one record."""
    for term in _terms(condition, exp.And):
        sides = {}
        for side in (term.left.copy(), term.right.copy()) if isinstance(term, exp.EQ) else ():
            columns = list(side.find_all(exp.Column))
            sides["".join({column.table.lower() for column in columns})] = side
            for column in columns:
                column.set("table", None)
        if sides.keys() == {"l", "r"}:
            yield sides["l"], sides["r"]
