"""The lake's manifests. Once released, a field here is part of the format."""

import json
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from operator import not_
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

import xxhash
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    field_validator,
    model_validator,
)

from crawlsift.errors import UsageError
from crawlsift.formats.dataset import Dataset
from crawlsift.settings import UNSTATED, Settings
from crawlsift.sketches.expression import list_crawls

if TYPE_CHECKING:
    from crawlsift.formats.rows import Columns

FORMAT = 3
STATUSES = ("kept", "exact", "near", "empty", "rejected")


StoredSettings = Annotated[
    Settings,
    BeforeValidator(lambda stated: UNSTATED | stated if isinstance(stated, dict) else stated),
    PlainSerializer(lambda settings: settings.stated()),
]
Made: TypeAlias = dict[str, str]
"""For each step that made something, the fingerprint of the settings that it ran under."""


def fingerprint(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


R = TypeVar("R", bound=Record)


class Member(Record):
    """One shard's rows in a file that a segment shares."""

    number: int
    of: int = Field(default=0, exclude_if=not_)
    """How many shards the file has. Format 2 does not say."""
    start: int
    rows: int
    content: str = Field(default="", exclude_if=lambda content: not content)
    """Of a copy, the checksum of these rows, whichever others share their file."""


class Blob(Record):
    """An immutable file, named by the checksum of its contents."""

    path: str
    size: int
    member: Member | None = Field(default=None, exclude_if=lambda member: member is None)

    @property
    def whole(self) -> "Blob":
        """The file itself, with all the members that it has."""
        return _whole(self.path, self.size) if self.member else self

    @property
    def identity(self) -> str:
        """For fingerprints: the same for every spelling of the name."""
        name = f"{self.path.partition('.')[0]}.{self.path.rpartition('.')[2]}"
        return (self.member.content or f"{name}#{self.member.number}") if self.member else name


@lru_cache(maxsize=1024)
def _whole(path: str, size: int) -> Blob:
    return Blob(path=path, size=size)


def blobs(value: Any) -> list[Blob]:
    """Every file that a record names itself. A shared one comes whole, once for each member."""
    found: list[Blob] = []
    _gather([value], found)
    return found


_PLAIN = frozenset({str, int, float, bool, type(None)})


def _gather(values: Iterable[Any], found: list[Blob]) -> None:
    for value in values:
        kind = type(value)  # since `isinstance` of a model is slow, and this visits every field
        if kind in _PLAIN:
            continue
        if kind is Blob:
            found.append(value.whole)
        elif kind is dict:
            _gather(value.values(), found)
        elif kind is list:
            _gather(value, found)
        elif Record in kind.__mro__:
            _gather(vars(value).values(), found)


class Compared(Record):
    """Names of the source's columns."""

    text: list[str] = []
    context: list[str] = []
    """Those that have to be equal in two rows besides."""

    @classmethod
    def of(cls, columns: "Columns") -> "Compared":
        beside = [name for name in columns.context if name not in columns.text]
        return cls(text=list(columns.text), context=beside)

    @classmethod
    def joined(cls, several: Sequence["Compared"]) -> "Compared":
        return cls(
            text=list(dict.fromkeys(name for each in several for name in each.text)),
            context=list(dict.fromkeys(name for each in several for name in each.context)),
        )


class Documents(Record):
    """The lake's copy of one shard, row for row."""

    fingerprint: str
    """Of the source's bytes and how they were read."""
    file: Blob
    index: Blob
    """id, url, content hash and the reason for a rejection."""
    rows: int
    rejected: int
    columns: str
    """The Arrow schema of the columns other than id, url and text, in base64."""
    content: str = ""
    """The fingerprint of its path and of each row's id, URL, text and reason."""
    reader: str = ""
    forgotten: int = Field(default=0, exclude_if=not_)
    """Of the rejected rows."""
    compared: Compared = Field(default=Compared(), exclude_if=lambda it: it == Compared())
    contexts: bool = Field(default=False, exclude_if=not_)
    """Whether a row has had one."""

    @property
    def identity(self) -> str:
        """What other results rest on. The first release noted no content."""
        return self.content or self.fingerprint


class Templates(Record):
    """Where the crawl's boilerplate lies in one shard."""

    fingerprint: str
    file: Blob
    """Row for row, the fields of `text.boilerplate.Template`."""
    lines: Blob
    """`line` and `pages`, for the boilerplate that this shard is the crawl's first to hold."""


class Signatures(Record):
    fingerprint: str
    file: Blob
    empty: int


class Features(Record):
    """Row for row, what each measure other than Jaccard notes of a document."""

    fingerprint: str
    file: Blob


class Keys(Record):
    fingerprint: str
    file: Blob


class Shard(Record):
    path: str
    size: int
    stamp: str
    documents: Documents
    templates: Templates | None = None
    signatures: Signatures
    features: Features | None = Field(
        default=None,
        validation_alias=AliasChoices("features", "traits"),  # as format 2 has it
        exclude_if=lambda features: features is None,
    )
    keys: Keys


class ShardList(Record):
    shards: list[Shard]
    """In rank order."""
    dataset: Dataset = Field(default=Dataset(), exclude_if=lambda dataset: dataset == Dataset())


class Crawl(Record):
    """One signed version of a crawl."""

    name: str
    source: str
    overrides: dict[str, Any]
    """Reading settings given for this crawl alone."""
    content: str
    """The fingerprint of its documents."""
    columns: str = ""
    """The fingerprint of their other columns."""
    compared: Compared = Field(default=Compared(), exclude_if=lambda it: it == Compared())
    evaluation: str = Field(default="", exclude_if=not_)
    """The fingerprint of which shards rank first as evaluation data, if any do."""
    made: Made
    shard_list: Blob
    files: int
    documents: int
    empty: int
    rejected: int
    skipped: dict[str, str]
    """Why each file that was passed over could not be read."""
    skipped_stamps: dict[str, str]
    """Of those, the ones whose contents are to blame. The others are tried again."""
    skipped_by: dict[str, str] = {}
    """The reader that found each such error."""
    sketches: dict[str, Blob]
    seconds: dict[str, float]
    rules: str = Field(default="", exclude_if=not_)
    """The stamp of the takedown that its copies are known to honour."""
    forgotten: int = Field(default=0, exclude_if=not_)
    """Of the rejected rows."""
    unrestored: list[str] = Field(default=[], exclude_if=not_)
    """The shards with forgotten rows that no rule covers any more, which await their source."""
    page_copies: dict[str, list[str]] = Field(default={}, exclude_if=not_)
    """By a rule's URL, the hashes of that page's copies on its host, which the rule lacks."""


class Part(Record):
    """The decisions of consecutive rows of a crawl. They hold no number of another crawl's."""

    file: Blob
    rows: int


class KeyFile(Record):
    """Rows that are found by a key: one range of a crawl's hashes, band keys, lines or passages."""

    low: int
    high: int
    """The least and the greatest key that it may hold."""
    file: Blob


class Decision(Record):
    fingerprint: str
    parts: list[Part]
    """In the order of the crawl's rows. There is at least one."""
    hashes: list[KeyFile] = []
    """The key index of the texts that it is the first to have; see `key_index.py`."""
    kept: list[KeyFile] = []
    """Likewise, of its kept documents' keys."""
    first_doc: int | None = None
    """Only in format 1, which numbered documents through the crawls; see `decisions.py`."""
    counts: dict[str, int]
    bytes: dict[str, int] = {}
    """Of text, by status. Format 1 has none."""
    comparisons: int
    """How many pairs had their similarity computed."""
    seconds: dict[str, float]

    @property
    def is_format_1(self) -> bool:
        return self.first_doc is not None

    @model_validator(mode="before")
    @classmethod
    def _of_format_1(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "file" in fields:
            rows = sum(fields["counts"].values())
            return fields | {"parts": [{"file": fields["file"], "rows": rows}]}
        return fields

    @property
    def sizes(self) -> dict[str, int | None]:
        """`bytes` of all text, and `kept_bytes` and so on, as summaries and views have them."""
        each = {f"{status}_bytes": self.bytes.get(status) for status in STATUSES}
        return {"bytes": sum(self.bytes.values()) if self.bytes else None, **each}

    @property
    def files(self) -> list[Blob]:
        return [part.file for part in self.parts]


class TrimPart(Record):
    """What trimming stored for one range of a crawl, which ends where the next part's begins."""

    first: int
    file: Blob


class Trim(Record):
    fingerprint: str
    cuts: list[TrimPart]
    """By ranges of the crawl's ranks."""
    spans: list[TrimPart]
    """What stays of each document that has cuts, by ranges of the crawl's rows."""
    units: list[KeyFile]
    counts: dict[str, int]
    seconds: dict[str, float]

    @field_validator("cuts", "spans", mode="before")
    @classmethod
    def _of_format_1(cls, parts: Any) -> Any:
        return [{"first": 0, "file": parts}] if isinstance(parts, dict) else parts


class Decided(Record):
    crawl: Crawl
    decision: Decision
    trim: Trim | None = None


class Summaries(Record):
    """What is worked out over all crawls when they are published."""

    cluster_sketches: dict[str, Blob] = {}
    overlaps: dict[str, Blob] = {}
    """For each crawl but the first, the rows of `overlap` that pair it with earlier ones."""
    tables: dict[str, Blob] = {}
    """`novelty` and `runs`; and in format 1, the whole of `overlap`."""

    def files_of(self, view: str) -> list[Blob]:
        if view in self.tables:
            return [self.tables[view]]
        return list(self.overlaps.values()) if view == "overlap" else []


class Published(Record):
    """What readers see: equal to one clean run over these crawls under these settings."""

    fingerprint: str = ""
    settings: StoredSettings = Settings()
    analyzer_version: str = ""
    """The package and version of the plug-in that cut the tokens, if one did."""
    crawls: list[Decided] = []
    """In rank order."""
    summaries: Summaries = Summaries()

    def ending_with(self, at: int) -> list[Decided]:
        """The crawl at this index, after those that it is compared with."""
        return self.crawls[0 if self.settings.compares_crawls else at : at + 1]


class Failure(Record):
    message: str
    made: Made
    """The settings under which it failed. Under others it has yet to be tried."""
    holds_up: bool = Field(default=False, exclude_if=not_)
    """The crawl is published under other settings, so it is these that wait, and it stays."""


class Takedown(Record):
    """The rules of `forget`; see `takedown.py`."""

    stamp: str
    """New with each change of the rules."""
    copies: list[Blob]
    """Two files with the same bytes, since nothing could rebuild one."""


class State(Record):
    """One numbered manifest."""

    format: Annotated[int, PlainSerializer(lambda _: FORMAT)] = FORMAT
    """As it was read. It is always written in this release's."""
    number: int = 0
    crawls: dict[str, Crawl] = {}
    """The newest version of each crawl, published or not yet."""
    removed: list[str] = []
    """Names that a schedule must not bring back."""
    failures: dict[str, Failure] = {}
    """Crawls that are left out, so that they hold up no other."""
    outdated: dict[str, Failure] = {}
    """Crawls that could not be read again under new settings, and keep their last version."""
    published: Published = Published()
    takedown: Takedown | None = Field(default=None, exclude_if=not_)

    @property
    def rules(self) -> str:
        return self.takedown.stamp if self.takedown else ""

    @property
    def versions(self) -> list[Crawl]:
        """The newest of each crawl, and then the published ones, which may be the same."""
        return [*self.crawls.values(), *(entry.crawl for entry in self.published.crawls)]

    def without(self, name: str) -> "State":
        return self.model_copy(
            update={
                "crawls": {n: crawl for n, crawl in self.crawls.items() if n != name},
                "failures": {n: failure for n, failure in self.failures.items() if n != name},
                "outdated": {n: failure for n, failure in self.outdated.items() if n != name},
                "removed": sorted({*self.removed, name}),
            }
        )

    def by_name(self) -> list[Crawl]:
        return [self.crawls[name] for name in sorted(self.crawls)]


def require_crawl(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise UsageError(f"No crawl is called {name!r}. {list_crawls(sorted(known))}")
