"""A crawl's source, which is a folder of shards or one file, and its name."""

import unicodedata
from contextlib import suppress

from crawlsift.errors import CrawlError, StorageError
from crawlsift.formats.listing import SHARD_NAMES, Listing, as_shards, file_type, list_shards, stem
from crawlsift.formats.options import ReadOptions
from crawlsift.storage.folder import Folder

_NO_GLOBS = (
    "A crawl is not a glob: give its folder, and pick shards with the setting include "
    "(--include GLOB). `crawlsift ingest --each` takes every subfolder as a crawl."
)
_ADVICE = {
    "http": "Over HTTP, give one file, or a .paths list of files.",
    "hf": "Check the path and the revision. For a private data set, set HF_TOKEN.",
}


def name_of(source: Folder) -> str:
    with suppress(StorageError):  # which fails this crawl alone, once it is listed
        if source.exists():
            return source.name
    return stem(source.name)


def check_name(name: str) -> None:
    """An export makes a folder of the name, so it must be one plain path component."""
    unprintable = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    if unprintable or not name.strip(". ") or set(name) & set("/\\") or len(name.encode()) > 255:
        raise CrawlError(
            f"{name!r} cannot name a crawl: a name is up to 255 bytes, not dots alone, and has "
            "no slash or control character. Rename its folder, or use `crawlsift ingest --name`."
        )


def list_crawl(source: Folder, options: ReadOptions) -> tuple[Folder, Listing]:
    """The shards of a source, and the folder that their paths start from."""
    try:
        if source.exists():
            return source.root, list_shards(source, options)
        file = source.as_file()
    except (OSError, StorageError) as error:
        raise CrawlError(f"Cannot list {source.url}: {str(error).rstrip('.')}.") from error
    if file is None:
        advice = _NO_GLOBS if "*" in source.url else "Check the path."
        advice = _ADVICE.get(source.url.partition("://")[0].rstrip("s"), advice)
        raise CrawlError(f"There is no folder or file {source.url}. {advice}")
    if not file_type(file.path, options.format):
        raise CrawlError(f"{source.url} is of no known type. {SHARD_NAMES}")
    return source.parent, Listing.of(as_shards([file], options, {}))
