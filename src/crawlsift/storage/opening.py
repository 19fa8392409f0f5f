"""From a path or a URL to its kind of folder."""

import os
import re
from collections.abc import Sequence

from crawlsift.errors import UsageError
from crawlsift.storage.folder import Folder, Location
from crawlsift.storage.local import LocalFolder

_LIST = re.compile(r"(?P<file>.+?\.paths(?:\.gz)?)(?:::(?P<base>.+))?", re.DOTALL)


def open_folder(location: Location) -> Folder:
    url = os.fspath(location)
    if any("\ud800" <= character <= "\udfff" or character == "\0" for character in url):
        raise UsageError(f"The path {url!r} is not UTF-8 text. Rename it.")
    if listed := _LIST.fullmatch(url):
        from crawlsift.storage.published.selections import Listed

        base = open_folder(listed["base"]) if listed["base"] else None
        return Listed(_open(listed["file"]), base, _open)
    return _open(url)


def with_base(locations: Sequence[Location], base: Location | None) -> list[Location]:
    """Each list of paths among them, as a location that says where those start."""
    if base is None:
        return list(locations)
    if not any(_LIST.fullmatch(os.fspath(each)) for each in locations):
        raise UsageError("--base is for a list of paths, whose name ends in .paths or .paths.gz.")
    urls = (os.fspath(each) for each in locations)
    return [f"{url}::{os.fspath(base)}" if _LIST.fullmatch(url) else url for url in urls]


def _open(url: str) -> Folder:
    if url.startswith(("http://", "https://", "hf://")):
        try:
            return _published(url)
        except ModuleNotFoundError as error:
            raise UsageError(
                f"Reading from the web needs {error.name}: install crawlsift[http]."
            ) from error
    if url.startswith("s3://"):
        try:
            from crawlsift.storage.s3.folder import S3Folder
        except ModuleNotFoundError as error:
            raise UsageError(f"{url} needs S3 support: install crawlsift[s3].") from error
        return S3Folder(url)
    if not url or "://" in url:
        raise UsageError(f"{url!r} is neither a local path nor an s3://, https:// or hf:// URL.")
    return LocalFolder(url)


def _published(url: str) -> Folder:
    if not url.startswith("hf://"):
        from crawlsift.storage.published.http import HttpFolder

        return HttpFolder(url)
    from crawlsift.storage.published.hub import HubFolder
    from crawlsift.storage.published.selections import Globbed

    if wild := re.search(r"/[^/]*[*?\[]", url):
        return Globbed(HubFolder(url[: wild.start()]), url[wild.start() + 1 :].rstrip("/"))
    return HubFolder(url)
