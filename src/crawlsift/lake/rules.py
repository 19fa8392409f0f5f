"""What a rule of `forget` says."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

from crawlsift.lake.records import fingerprint
from crawlsift.urls import page_of

FORGOTTEN = "forgotten"
"""The reason of a row that a rule covers."""

Kind: TypeAlias = Literal["url", "id", "host"]
Key: TypeAlias = tuple[Kind, str]
Term: TypeAlias = tuple[str, str]
"""One way in which a rule covers rows: its key, a text, a copy or a cluster. Rules share them."""


@dataclass(frozen=True)
class Cluster:
    """The content hashes of a kept document and its drops. Thousands of rules may name one."""

    checksum: str
    texts: frozenset[str] = field(compare=False)

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        distinct = frozenset(texts)
        return cls(fingerprint(sorted(distinct)), distinct)


@dataclass(frozen=True)
class Rule:
    kind: Kind
    value: str
    with_duplicates: bool = False
    texts: frozenset[str] = frozenset()
    """The content hashes that it covers besides, on any host."""
    copies: frozenset[str] = frozenset()
    """Those that it covers on the host of its URL, where they are the same page."""
    covered: frozenset[Cluster] = frozenset()
    spared: frozenset[Cluster] = frozenset()
    """The duplicates that it left in the lake. Nothing else tells, once their witness is gone."""

    @property
    def key(self) -> Key:
        """The same for every spelling of the value."""
        if self.kind == "id":
            return self.kind, self.value
        page = page_of(self.value)
        return self.kind, page.address + page.fragment

    def terms(self) -> Iterator[Term]:
        yield self.key
        yield from (("text", text) for text in self.texts)
        yield from (copy_term(page_of(self.value).host, text) for text in self.copies)
        yield from (("cluster", cluster.checksum) for cluster in self.covered)

    def merged(self, other: "Rule") -> Self:
        covered = self.covered | other.covered
        return replace(
            self,
            with_duplicates=self.with_duplicates or other.with_duplicates,
            texts=self.texts | other.texts,
            copies=self.copies | other.copies,
            covered=covered,
            spared=(self.spared | other.spared) - covered,
        )

    def widened(self, texts: Iterable[str]) -> Self:
        """To its duplicates, and to every copy of these `texts`."""
        return replace(
            self,
            with_duplicates=True,
            texts=self.texts.union(texts),
            covered=self.covered | self.spared,
            spared=frozenset(),
        )


def copy_term(host: str, text: str) -> Term:
    return "copy", f"{text} {host}"


def by_key(rules: Iterable[Rule]) -> dict[Key, Rule]:
    """Rules that differ only in spelling become one."""
    found: dict[Key, Rule] = {}
    for rule in rules:
        key = rule.key
        found[key] = found[key].merged(rule) if key in found else rule
    return found
