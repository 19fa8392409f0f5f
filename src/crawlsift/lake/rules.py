"""What a rule of `forget` says, and when two ids, URLs or hosts count as the same."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Literal, Self, TypeAlias

from crawlsift.lake.records import Record

FORGOTTEN = "forgotten"
"""The reason of a row that a rule covers."""

Kind: TypeAlias = Literal["url", "id", "host"]
Key: TypeAlias = tuple[Kind, str]

_UP_TO_HOST = re.compile(
    r"\s*(?:(?:[A-Za-z][A-Za-z0-9+.-]*:)?//(?:[^/?#]*@)?)?(\[[^\]/]*\]|[^/:?#\s]*)"
)


class Rule(Record):
    kind: Kind
    value: str
    with_duplicates: bool = False
    texts: tuple[str, ...] = ()
    """The content hashes that it covers besides."""
    duplicates: tuple[str, ...] = ()
    """Those of the duplicates that it spares. Nothing else tells, once their witness is gone."""

    @property
    def key(self) -> Key:
        if self.kind == "id":
            return self.kind, self.value
        host, rest = host_and_rest(self.value)
        return self.kind, host + rest

    def merged(self, texts: Iterable[str] = (), duplicates: Iterable[str] = ()) -> Self:
        covered = {*self.texts, *texts}
        spared = {*self.duplicates, *duplicates} - covered
        hashes = {"texts": tuple(sorted(covered)), "duplicates": tuple(sorted(spared))}
        return self.model_copy(update=hashes) if covered or spared else self

    def widened(self, texts: Iterable[str]) -> Self:
        """To its duplicates, and to every copy of these `texts`."""
        wider = self.merged([*texts, *self.duplicates])
        return wider.model_copy(update={"with_duplicates": True})


def host_and_rest(url: str) -> tuple[str, str]:
    """Without the scheme, the user and a last slash, none of which makes it another page."""
    found = _UP_TO_HOST.match(url)
    assert found
    return _canonical(found[1]), url[found.end() :].rstrip().rstrip("/")


@lru_cache(maxsize=65_536)
def _canonical(host: str) -> str:
    host = host.lower().rstrip(".")
    if not host.isascii():
        with suppress(UnicodeError):
            return host.encode("idna").decode()
    return host
