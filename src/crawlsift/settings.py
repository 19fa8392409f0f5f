"""What decides a lake's results, as written in `crawlsift.toml`."""

import codecs
import difflib
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import compress, count
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
)

from crawlsift.errors import UsageError
from crawlsift.minhash import banding
from crawlsift.presets import PRESETS, changes_of
from crawlsift.record_models import departures_of, fields_of, name_for
from crawlsift.text.options import MAX_HASHES, TextOptions

# The settings that format 1 began with. Any other is stored and fingerprinted only away from its
# default, so that adding one changes no lake.
FIRST_SETTINGS = frozenset(
    {"threshold", "token_level", "shingle_size", "analyzer", "weights", "num_hashes"}
    | {"hash_function", "seed", "bands", "rows", "verify", "scope", "keep", "sketch_size"}
    | {"grace_hours", "text_columns", "id_column", "url_column", "include"}
    | {"max_document_bytes", "on_bad_file"}
)

# What a lake has that does not state these settings: the defaults of 0.1.0, which wrote it.
UNSTATED = {"edition": 1, "boilerplate": "compare", "keep_distinct": False, "reposts": False}

_SORT_TERM = re.compile(
    r'\s*(?:"((?:[^"]|"")+)"|([^\s,"]+))(?:\s+(asc|desc))?\s*(?:,(?=.)|$)', re.IGNORECASE
)


# Crawls of just these names lose no row to the training data beside them.
_EVALUATION = {"test": 0, "validation": 1}


def sort_terms(keep: str) -> list[tuple[str, bool]]:
    """The columns that `keep` names, each with whether it descends."""
    if keep in ("first", "longest"):
        return []
    terms: list[tuple[str, bool]] = []
    at = 0
    while at < len(keep) or not terms:
        term = _SORT_TERM.match(keep, at)
        if not term:
            raise ValueError('use "first", "longest", or columns such as "score desc, date"')
        terms.append((term[2] or term[1].replace('""', '"'), (term[3] or "").lower() == "desc"))
        at = term.end()
    return terms


def _keep(value: str) -> str:
    if value.strip().lower() in ("first", "longest"):
        return value.strip().lower()
    sort_terms(value)
    return value


def _word(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    return {"character": "char"}.get(word, word)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("use a number")
    return value


def _off_or_share(value: Any) -> Any:
    return "off" if value is None or value is False else _word(_number(value))


def _model(value: str) -> str:
    kind, colon, column = value.partition(":")
    if colon and kind.strip().lower() == "column":
        if not column.strip():
            raise ValueError('name the column, as in "column:vector"')
        return f"column:{column.strip()}"
    named = {"off": "", "none": "", "retsim": "retsim", "minilm": "minilm"}
    return named.get(value.strip().lower(), value.strip())


def _encoding(value: str) -> str:
    """Python's own name for it, so that no spelling has a crawl read again."""
    try:
        "".encode(value := value.strip() or "utf-8")
    except (LookupError, ValueError):
        raise ValueError('name an encoding of text, such as "cp1252" or "utf-16"') from None
    name = codecs.lookup(value).name
    return "" if name in ("utf-8", "utf-8-sig") else name


def _names(value: Any) -> Any:
    if isinstance(value, str):
        return tuple(name.strip() for name in value.split(",") if name.strip())
    return value


_Word = BeforeValidator(_word)
_Number = BeforeValidator(_number)
_Count = Annotated[int, Field(ge=1, le=MAX_HASHES), _Number]
_Cosine = Annotated[float, Field(ge=0.7, le=1), _Number]
_Share = Annotated[
    Literal["off"] | Annotated[float, Field(gt=0, le=1)], BeforeValidator(_off_or_share)
]


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    threshold: Annotated[float, _Number] = _setting(
        0.8, "Drop a document at this Jaccard similarity to a kept one, or more.", gt=0, le=1
    )
    token_level: Annotated[Literal["word", "char"], _Word] = _setting(
        "word", 'What a shingle is made of: "word" or "char".'
    )
    shingle_size: Annotated[int, _Number] = _setting(
        5, "Words or characters in a shingle.", ge=1, lt=2**31
    )
    analyzer: Annotated[str, _Word] = _setting(
        "standard", '"standard", "whitespace" (lower-case and split), "code", or a plug-in.'
    )
    weights: Annotated[Literal["set", "count"], _Word] = _setting(
        "set", '"set", or "count" to weigh a shingle by how often it occurs.'
    )
    boilerplate: Annotated[Literal["compare", "ignore"], _Word] = _setting(
        "ignore", 'The lines of a template: "ignore" them, or "compare" them as any other.'
    )
    keep_distinct: bool = _setting(
        True, "Keep a similar document if each of the two says something that the other does not."
    )
    reposts: bool = _setting(
        True, "Drop an article that another host has too, whatever surrounds it there."
    )
    num_hashes: _Count = _setting(128, "Minima in a signature.")
    hash_function: Annotated[Literal["xxhash", "sha1"], _Word] = _setting(
        "xxhash", 'Hashes the shingles: "xxhash" or "sha1".'
    )
    seed: Annotated[int, _Number] = _setting(
        1234, "Chooses the permutations.", ge=-(2**63), lt=2**63
    )
    bands: Annotated[Literal["auto"] | _Count, _Word] = _setting(
        "auto", "Keys cut from a signature. Documents that share one are candidates."
    )
    rows: Annotated[Literal["auto"] | _Count, _Word] = _setting(
        "auto", 'Minima in a key. "auto": the most that find a pair at the threshold 99% of times.'
    )
    verify: Annotated[Literal["exact", "signature", "none"], _Word] = _setting(
        "exact", '"exact" Jaccard. With "signature" or "none" a drop may be under the threshold.'
    )
    scope: Annotated[Literal["lake", "crawl", "across"], _Word] = _setting(
        "lake", '"lake" compares all rows, "crawl" each crawl by itself, "across" only with others.'
    )
    group_by: Annotated[tuple[str, ...], BeforeValidator(_names)] = _setting(
        (), 'Columns, such as ["language"]. Rows are compared only where all of them are equal.'
    )
    keep: Annotated[str, AfterValidator(_keep)] = _setting(
        "first", 'Who wins within a crawl: "first", "longest", or columns such as "score desc".'
    )
    priority: Annotated[tuple[str, ...], BeforeValidator(_names)] = _setting(
        (), 'Globs of the crawls that rank first, in this order, such as ["curated", "wiki-*"].'
    )
    order: Annotated[Literal["oldest", "newest"], _Word] = _setting(
        "oldest", 'Among other crawls, the "oldest" ranks first or the "newest", going by name.'
    )
    duplicate_key: Annotated[str, AfterValidator(str.strip)] = _setting(
        "", 'A column, such as "url". Rows that have the same value in it are duplicates.'
    )
    containment: _Share = _setting(
        "off", "Such as 0.9: drop a document if that share of its shingles lies in one kept one."
    )
    fuzzy: _Share = _setting(
        "off", "Such as 0.9: drop a document at this fuzzy Jaccard, which forgives misspellings."
    )
    embedding: Annotated[str, AfterValidator(_model)] = _setting(
        "", '"retsim", "minilm", "multilingual", an ONNX model\'s folder or name, or "column:NAME".'
    )
    cosine: Annotated[Literal["auto"] | _Cosine, _Word] = _setting(
        "auto", 'Drop a document at this cosine of embeddings, or more. "auto": by the model.'
    )
    record_model: Annotated[str, BeforeValidator(name_for)] = _setting(
        "", "A Splink model, as JSON, that compares rows field by field. The lake copies it."
    )
    match_probability: Annotated[float, _Number] = _setting(
        0.9, "Drop a record that the model matches to a kept one with this probability.", gt=0, lt=1
    )
    trim: Annotated[Literal["none", "boilerplate", "lines", "passages"], _Word] = _setting(
        "none", 'What exports cut from kept documents: "boilerplate", "lines" or "passages".'
    )
    trim_min_bytes: Annotated[int, _Number] = _setting(
        100, 'The shortest run of repeated lines that trim = "lines" cuts.', ge=0, lt=2**31
    )
    trim_min_tokens: Annotated[int, _Number] = _setting(
        50, 'The shortest repeat that trim = "passages" cuts.', ge=1, lt=2**31
    )
    sketch_size: Annotated[int, _Number] = _setting(
        65_536, "Hashes sampled for each crawl and key, to estimate overlap.", ge=1, lt=2**31
    )
    grace_hours: Annotated[float, _Number] = _setting(
        24.0, "How long superseded files stay, for readers that still use them.", ge=0
    )
    text_columns: Annotated[tuple[str, ...], BeforeValidator(_names)] = _setting(
        (), "The text; several join with a newline. Empty: text, content or raw_content."
    )
    id_column: str = _setting("", "The id. Empty: id, or else the file and row.")
    url_column: str = _setting("", "The URL. Empty: url, if there is one.")
    include: str = _setting("", "A glob that picks a crawl's shards. Empty: every shard.")
    max_document_bytes: Annotated[ByteSize, _Number] = _setting(
        ByteSize(64_000_000), "Longer documents are rejected.", ge=1, le=2_000_000_000
    )
    on_bad_file: Annotated[Literal["fail", "skip"], _Word] = _setting(
        "fail", 'A file that cannot be read can "fail" its crawl, or you can "skip" it.'
    )
    format: Annotated[str, _Word] = _setting(
        "", 'For files whose names give none, such as "jsonl.zst". "text": one document a file.'
    )
    no_header: bool = _setting(False, "CSV and TSV have no header: columns are column0 and so on.")
    encoding: Annotated[str, AfterValidator(_encoding)] = _setting(
        "", 'Of CSV, TSV and text files, such as "cp1252" or "utf-16". Empty: UTF-8.'
    )
    roles: Annotated[tuple[str, ...], BeforeValidator(_names)] = _setting(
        (), 'The turns of a chat that are compared, such as ["user"]. Empty: all but system.'
    )

    edition: Annotated[int, _Number] = _setting(
        2, "Of the rules for rows, keys, names and boilerplate. 1 is that of 0.1.0.", ge=1, le=2
    )

    @property
    def text_options(self) -> TextOptions:
        return TextOptions(
            **{field.name: getattr(self, field.name) for field in fields(TextOptions)}
        )

    @property
    def banding(self) -> tuple[int, int]:
        """Bands and rows, with `auto` worked out."""
        bands, rows = (None if n == "auto" else n for n in (self.bands, self.rows))
        return banding.choose(self.threshold, self.num_hashes, bands, rows)

    @property
    def record_fields(self) -> tuple[str, ...]:
        """The columns that a record's text is made of, unless `text_columns` names a text."""
        return () if self.text_columns else fields_of(self.record_model)

    @property
    def embedding_column(self) -> str:
        return self.embedding.partition(":")[2] if self.embedding.startswith("column:") else ""

    @property
    def measures_may_reject(self) -> bool:
        """Whether a row that was read well may still have a value that cannot be compared."""
        return bool(self.embedding_column)

    @property
    def least_cosine(self) -> float:
        by_model = {"retsim": 0.85, "minilm": 0.9}.get(self.embedding, 0.95)
        return by_model if self.cosine == "auto" else self.cosine

    @property
    def compares_crawls(self) -> bool:
        """Whether a crawl's decisions and cuts depend on the crawls that rank before it."""
        return self.scope != "crawl"

    @property
    def ignores_boilerplate(self) -> bool:
        """Never of records, in which a line that many share is a field that counts."""
        return self.boilerplate == "ignore" and not self.record_fields

    @property
    def shares_boilerplate(self) -> bool:
        """Whether a line that is boilerplate in one page of a pair is ignored in both."""
        return self.ignores_boilerplate and self.edition > 1 and self.verify == "exact"

    @property
    def supersedes(self) -> bool:
        """Whether the first row of a key wins over the others even if it is itself dropped."""
        return bool(self.duplicate_key) and self.edition > 1

    @property
    def latest_first(self) -> bool:
        """Whether a crawl's rows rank by their dates and then from the last, for want of `keep`."""
        return self.supersedes and self.order == "newest" and self.keep == "first"

    @property
    def sorts_rows(self) -> bool:
        """Whether a crawl's rows rank in another order than they lie in."""
        return self.keep != "first" or self.latest_first

    @property
    def finds_boilerplate(self) -> bool:
        return self.ignores_boilerplate or self.trim == "boilerplate"

    def ranking(self, crawls: Iterable[str]) -> list[str]:
        """The names, first to last. A document is dropped only for one that ranks before it."""

        priority = tuple(self.priority)
        # Code points sort as their UTF-8 bytes do.
        key = _by_numbers if self.edition > 1 else None
        names = sorted(crawls, key=key, reverse=self.order == "newest")
        if self.edition > 1:
            names.sort(key=lambda name: _EVALUATION.get(name, len(_EVALUATION)))
        return sorted(names, key=_tiers(priority)) if priority else names

    def ranks_before(self, crawl: str, other: str) -> bool:
        return crawl != other and self.ranking([crawl, other])[0] == crawl

    def stated(self, names: Collection[str] | None = None) -> dict[str, Any]:
        """These settings or all, as JSON's values, less the added ones that need no stating."""
        return {
            name: value
            for name, value in self.model_dump(mode="json").items()
            if (names is None or name in names)
            and (
                name in FIRST_SETTINGS
                or getattr(self, name) != UNSTATED.get(name, type(self).model_fields[name].default)
            )
        }

    def describe_banding(self) -> str:
        bands, rows = self.banding
        chance = banding.percent(banding.probability(self.threshold, bands, rows))
        found = f"a pair at {self.threshold:g} is found {chance} of the time"
        return f"With bands = {bands} and rows = {rows}, {found}."

    def warnings(self) -> list[str]:
        warning = banding.warning(self.threshold, self.num_hashes, *self.banding)
        is_idle = self.cosine != "auto" and not self.embedding
        idle = ["cosine does nothing until embedding is set."] if is_idle else []
        return [*filter(None, [warning]), *departures_of(self.record_model, self.scope), *idle]

    def changed(self, changes: Mapping[str, Any], origin: str = "") -> "Settings":
        """These settings with `changes` applied. `origin` says where those were written."""
        for name, value in changes.items():
            # Python spells such bytes of a command line as surrogates. A path may have them.
            if name != "record_model" and re.search("[\ud800-\udfff]", _flat(value)):
                raise UsageError(f"Wrong setting: {name!a} = {value!a} is not UTF-8 text.")
        try:
            result = Settings.model_validate(self.model_dump() | by_name(changes, origin))
        except ValidationError as error:
            raise UsageError(_explain(error, origin)) from None
        result.text_options.check()
        _ = result.banding  # refuses bands that do not fit
        if result.trim != "none" and result.record_fields:
            raise UsageError("trim cannot cut records. Name a text to cut with text_columns.")
        return result


@lru_cache(maxsize=4)
def _tiers(priority: tuple[str, ...]) -> Callable[[str], int]:
    """Remembered, since `dedupe` has a glob for each source, and a run ranks them many times."""

    @cache
    def tier(name: str) -> int:
        matches = (name == glob or fnmatchcase(name, glob) for glob in priority)
        return next(compress(count(), matches), len(priority))

    return tier


@lru_cache(maxsize=65_536)
def _by_numbers(name: str) -> tuple[str, str]:
    """So that crawl-2 sorts before crawl-10."""
    return re.sub("[0-9]+", lambda number: number[0].zfill(255), name), name


def _flat(value: Any) -> str:
    return "".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def by_name(changes: Mapping[str, Any], origin: str = "") -> dict[str, Any]:
    """`changes` under the settings' own names, which ignore letter case."""
    known = list(Settings.model_fields)
    named = {}
    for key, value in changes.items():
        name = key.strip().lower().replace("-", "_")
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
            raise UsageError(f"Unknown setting {key!r}{origin and f' in {origin}'}. {hint}")
        if name in named:
            raise UsageError(f"The setting {name} is given twice{origin and f' in {origin}'}.")
        named[name] = value
    return named


def with_preset(preset: str | None, changes: Mapping[str, Any] | None) -> dict[str, Any]:
    """The changes that a preset stands for, overruled by the user's own."""
    if not isinstance(changes, Mapping | None):
        raise UsageError(f"settings is {changes!r}, but must be a dict: {{'threshold': 0.9}}.")
    own = by_name(changes or {})
    if preset is None:
        return own
    if preset.lower() not in PRESETS:
        raise UsageError(f"Unknown preset {preset!r}. There are: {', '.join(PRESETS)}.")
    return changes_of(preset.lower(), Settings().model_dump()) | own


def _explain(error: ValidationError, origin: str) -> str:
    last = error.errors()[-1]
    reason = last["msg"].removeprefix("Value error, ").rstrip(".")
    where = origin and f" in {origin}"
    name = last["loc"][0]
    if name in ("bands", "rows", "cosine"):
        reason += ', or "auto"'
    if name in ("containment", "fuzzy"):
        reason += ', or "off"'
    return f"Wrong setting{where}: {name} = {last['input']!r}. {reason[0].upper()}{reason[1:]}."


def stated_in(data: bytes, origin: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(data.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(
            f"{origin} is not valid TOML: {error}. Save it as UTF-8, with text values in quotes."
        ) from None
    return by_name(values, origin)


def from_toml(data: bytes, origin: str) -> Settings:
    values = stated_in(data, origin)
    is_of_first_edition = values.get("edition", 1) == 1
    return Settings().changed(UNSTATED | values if is_of_first_edition else values, origin)


def to_toml(settings: Settings, edited: bytes | None = None) -> bytes:
    """A file of every setting; or `edited` with new values, and its user's comments intact."""
    import tomlkit

    values = settings.model_dump(mode="json")
    if edited is None:
        lines = (
            f"\n# {field.description}\n{name} = {tomlkit.item(values[name]).as_string()}\n"
            for name, field in Settings.model_fields.items()
        )
        return "".join(
            ["# After an edit, the next ingest redoes what it affects.\n", *lines]
        ).encode()
    document = tomlkit.parse(edited.decode("utf-8-sig"))
    spelling = by_name({key: key for key in document})
    for name, before in from_toml(edited, "").model_dump(mode="json").items():
        if values[name] != before or (name in UNSTATED and name not in spelling):
            document[spelling.get(name, name)] = values[name]
    return tomlkit.dumps(document).encode()
