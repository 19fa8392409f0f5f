"""Files of queries or of reference texts: any format that a shard can have, or plain text."""

import glob
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from crawlsift.errors import BadFileError, CrawlsiftError
from crawlsift.formats.chats import USUAL_CHAT
from crawlsift.formats.columns import USUAL_TEXT, ColumnError
from crawlsift.formats.listing import CODECS, is_shard
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.rows import SourceFile
from crawlsift.formats.shard import open_shard
from crawlsift.storage.folder import Folder, Location
from crawlsift.storage.opening import open_folder

_USUAL_COLUMNS = (*USUAL_TEXT, "question", "query", "prompt", "problem", *USUAL_CHAT)
_PLAIN_TEXT = re.compile(rf"\.txt(\.({'|'.join(CODECS)}))?\Z", re.IGNORECASE)
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class Item(NamedTuple):
    name: str
    """Its own id, or else `file#row`."""
    text: str


def as_list(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def find_files(pattern: Location) -> list[Folder]:
    """The files that a path or a glob names. A folder stands for its shards and .txt files."""
    place = open_folder(pattern)
    places = [place] if place.exists() or place.as_file() else _matches(os.fspath(pattern))
    files = []
    for place in places:
        if not place.exists():
            files.append(place)
            continue
        for path in sorted(file.path for file in place.walk()):
            hidden = any(part.startswith((".", "_")) for part in path.split("/"))
            if not hidden and (is_shard(path) or _PLAIN_TEXT.search(path)):
                files.append(place.child(path))
    if not files:
        what = "holds no shard and no .txt file" if places else "matches no file"
        raise CrawlsiftError(f"{os.fspath(pattern)} {what}. Check the path or the pattern.")
    return files


def _matches(pattern: str) -> list[Folder]:
    if not pattern.startswith("s3://"):
        paths = glob.glob(os.path.expanduser(pattern), recursive=True)
        return [open_folder(path) for path in sorted(paths)]
    from fsspec.utils import glob_translate

    fixed = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    if fixed.count("/") < 2:  # not even the bucket is named
        return []
    folder, matches = open_folder(fixed), re.compile(glob_translate(pattern[len(fixed) + 1 :]))
    paths = sorted(file.path for file in folder.walk())
    return [folder.child(path) for path in paths if matches.match(path)]


def usual_column(file: Folder) -> str:
    """The first of the usual names that a shard has."""
    errors = []
    for name in _USUAL_COLUMNS:
        try:
            next(read_items(file, [name]), None)
        except ColumnError as error:
            errors.append(error)
        else:
            return name
    if telling := [error for error in errors if error.header_line or not error.missing]:
        raise telling[0]
    raise ColumnError(
        f"In {file.url}, no column is called {', '.join(_USUAL_COLUMNS[:-1])} or {name}. "
        f"Its columns are: {errors[0].columns}. Name the text with --text-column."
    )


def read_items(file: Folder, columns: Sequence[str], id_column: str = "") -> Iterator[Item]:
    """Plain text has no columns: each line is a row, and a blank one only parts the others."""
    plain = not is_shard(file.name)
    rows = _lines(file) if plain else _shard_rows(file, columns, id_column)
    try:
        for row, (name, text) in enumerate(rows):
            if (text := (text or "").strip()) or not plain:
                yield Item(name or f"{file.name}#{row}", text)
    except OSError as error:
        raise CrawlsiftError(f"Cannot read {file.url}: {error}.") from error


def _shard_rows(
    file: Folder, columns: Sequence[str], id_column: str
) -> Iterator[tuple[str | None, str | None]]:
    options = ReadOptions(text_columns=tuple(columns), id_column=id_column)
    try:
        with open_shard(file.parent, file.name, options) as shard:
            for batch in shard.batches():
                for reason in batch.reason.drop_null().to_pylist():
                    raise CrawlsiftError(f"A row of {file.url} cannot be read: {reason}. Fix it.")
                yield from zip(batch.id.to_pylist(), batch.text.to_pylist(), strict=True)
    except BadFileError as error:  # which these commands cannot pass over
        raise CrawlsiftError(error.causes[file.name]) from error


def _lines(file: Folder) -> Iterator[tuple[None, str]]:
    codec = CODECS.get(file.name.rpartition(".")[2].lower())
    source = SourceFile(file.parent, file.name, "text", codec, ReadOptions())
    limit = source.options.max_document_bytes
    with io.TextIOWrapper(source.open(), "utf-8-sig", "surrogateescape") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(limit), ""), 1):
            if _NOT_TEXT.search(line):
                raise CrawlsiftError(
                    f"Line {number} of {file.url} is not UTF-8 text. Save the file as UTF-8, "
                    "or give it the extension of its format."
                )
            if len(line) == limit:
                raise CrawlsiftError(
                    f"Line {number} of {file.url} runs past {limit:,} characters. Break it up."
                )
            yield None, line
