"""The rules that a user gives to `forget`: one by one, or in lists."""

import re
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any, get_args

from crawlsift.errors import BadFileError, CrawlsiftError, UsageError
from crawlsift.formats.listing import file_type
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.spreadsheet import unguarded
from crawlsift.lake.rules import Key, Kind, Rule
from crawlsift.storage.folder import Folder
from crawlsift.storage.opening import open_folder
from crawlsift.urls import page_of

_KINDS: tuple[Kind, ...] = get_args(Kind)
_HOST = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
# A line of a blocklist: a bare domain, or one as a hosts file or an ad blocker has it.
_BLOCKED = re.compile(
    r"(?:(?:0\.0\.0\.0|127\.0\.0\.1)\s+|\|\|)?(?P<domain>[^\s/@:^#]+)\^?(?:\s+#.*)?"
)


def given_rules(values: dict[Kind, Any], files: Any) -> dict[Key, Rule]:
    """Each of `values` and `files` is one or several."""
    rules = [_rule(kind, value) for kind, some in values.items() for value in _each(some)]
    for file in _each(files):
        rules += _listed(open_folder(file))
    return {rule.key: rule for rule in rules}


def _each(some: Any) -> Iterable[Any]:
    return () if some is None else [some] if isinstance(some, str | int | PathLike) else some


def _rule(kind: Kind, given: object, where: str = "") -> Rule:
    if not isinstance(given, str | int) or not str(given).strip():
        raise UsageError(f"{where}{given!r} is no {kind} to forget.")
    value = str(given) if kind == "id" else str(given).strip()
    if re.search("[\ud800-\udfff]", value):
        raise UsageError(f"{where}{value!r} is not UTF-8 text, as every {kind} in a lake is.")
    if kind == "host":
        if not (host := _host_in(value)):
            raise UsageError(
                f"{where}{value!r} is not a host, such as example.com, which stands for its "
                "subdomains and all ports too. For one page, give its URL as a url."
            )
        value = host
    return Rule(kind=kind, value=value)


def _host_in(value: str) -> str | None:
    """None unless that is all there is to it."""
    page = page_of(value.removeprefix("*.").removeprefix("."))
    is_bare = page.address == page.host and not page.fragment
    return page.host if is_bare and _HOST.fullmatch(page.host) else None


def _listed(file: Folder) -> Iterator[Rule]:
    if file.as_file() is None:
        raise CrawlsiftError(f"There is no file {file.url} to take rules from. Check the path.")
    return _in_table(file) if file_type(file.name) else _in_lines(file)


def _in_lines(file: Folder) -> Iterator[Rule]:
    """URLs or a blocklist of domains, unless the first line says otherwise."""
    try:
        text = file.parent.read(file.name).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{file.url} is not UTF-8 text. Save it as that, or as .csv or .parquet.")
    lines = [(n, line.strip()) for n, line in enumerate(re.split(r"\r\n?|\n", text), 1)]
    lines = [(n, line) for n, line in lines if line and not line.startswith("#")]
    kind = next((k for k in _KINDS if lines and lines[0][1].lower() in (k, f"{k}s")), None)
    if not kind and lines and _blocked_domain(lines[0][1]):
        yield from _in_blocklist(file, lines)
        return
    for number, line in lines[bool(kind) :]:
        where = f"In {file.url}, line {number}: "
        if not (kind or _URL.match(line)):
            raise UsageError(
                f"{where}{line[:80]!r} is not a URL. Begin a list of hosts with the line `host`, "
                "and one of ids with `id`."
            )
        yield _rule(kind or "url", line, where)


def _blocked_domain(line: str) -> str | None:
    listed = _BLOCKED.fullmatch(line)
    host = listed and _host_in(listed["domain"])
    return host if host and re.search(r"\.[a-z][a-z0-9-]+$", host) else None


def _in_blocklist(file: Folder, lines: list[tuple[int, str]]) -> Iterator[Rule]:
    """Among URLs, a bare domain could as well stand for its home page, so the two do not mix."""
    for number, line in lines:
        if not (host := _blocked_domain(line)):
            raise UsageError(
                f"In {file.url}, line {number}: {line[:80]!r} is not a domain, as the first line "
                "is. List URLs and domains apart; begin a list of ids with the line `id`."
            )
        yield Rule("host", host)


def _in_table(file: Folder) -> Iterator[Rule]:
    """One rule a row, from the first of url, id and host that it has.

    Rows of the view `decisions` have all three, and stand for their pages and not their hosts.
    """
    from crawlsift.formats.columns import ColumnError  # which loads Arrow

    advice = "Give it a header line that names one."
    for kind in _KINDS:  # a reader wants to be told of one column that is there
        try:
            yield from _in_rows(file, kind)
            return
        except BadFileError as error:
            raise UsageError(error.causes[file.name]) from None
        except ColumnError as error:
            if error.missing != kind:
                raise UsageError(str(error)) from None
            if line := error.header_line:
                advice = f"But line {line} looks like the header: if so, delete the lines above it."
    raise UsageError(f"{file.url} has no column url, id or host. {advice}")


def _in_rows(file: Folder, present: Kind) -> Iterator[Rule]:
    from crawlsift.formats.columns import locate
    from crawlsift.formats.shard import open_shard
    from crawlsift.formats.strings import as_label, column

    # The CSV of `decontaminate` and `sql` has ' before an id such as -42.
    is_guarded = (own := file_type(file.name)) is not None and own.format in ("csv", "tsv")
    with open_shard(file.parent, file.name, ReadOptions(text_columns=(present,))) as table:
        places = {kind: at for kind in _KINDS if (at := locate(table.schema, kind))}
        for batch in table.batches():
            if error := next(filter(None, batch.reason.to_pylist()), None):
                raise UsageError(f"A row of {file.url} cannot be read: {error}.")
            cells = (as_label(column(batch.source, at)) for at in places.values())
            for row in zip(*(each.to_pylist() for each in cells), strict=True):
                held = [(k, v.strip()) for k, v in zip(places, row, strict=True) if v and v.strip()]
                for kind, value in held[:1]:
                    yield _rule(kind, unguarded(value) if is_guarded else value, f"In {file.url}: ")
