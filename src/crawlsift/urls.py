"""When two spellings of a URL name one page. They are parsed as browsers do, by WHATWG's rules."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from ada_url import normalize_url

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?=[/\\]{2})")
_PARTS = re.compile(
    r"[^/]*//(?:[^/?#]*@)?(?P<host>\[[^\]/]*\]|[^/:?#]*)(?P<port>[^/?#]*)"
    r"(?P<path>[^?#]*)\??(?P<query>[^#]*)(?P<fragment>.*)",
    re.DOTALL,
)
# All escapes but those of % and the delimiters #&+/=?, which mean something else when decoded.
_ESCAPES = re.compile(r"(?:%(?!2[356BF]|3[DF])[0-9A-F]{2})+", re.IGNORECASE)
_ESCAPE = re.compile(r"%[0-9a-f]{2}", re.IGNORECASE)
_TRACKING = re.compile(r"(?:utm_\w+|fbclid|gclid|msclkid)(?:=|$)")


class Page(NamedTuple):
    host: str
    """In lower case and Punycode."""
    address: str
    """With its host, but without scheme, user, usual port, last slash or tracking parameters."""
    fragment: str
    """The place within the page, with its #."""


def page_of(url: str) -> Page:
    url = url.strip()
    rest = url[scheme.end() :] if (scheme := _SCHEME.match(url)) else url
    url = f"http:{rest}" if scheme or rest.startswith("//") else f"http://{rest}"
    try:
        url = normalize_url(url)
    except ValueError:  # crawls have URLs that no browser opens, and their hosts still count
        url = url.replace("\\", "/")
    parts = _PARTS.match(url)
    assert parts
    host = _ascii_host(parts["host"])
    port = "" if parts["port"] in (":443", ":") else parts["port"]
    path, query, fragment = (_unescaped(parts[name]) for name in ("path", "query", "fragment"))
    query = query and "&".join(pair for pair in query.split("&") if not _TRACKING.match(pair))
    address = host + port + path.rstrip("/") + (query and f"?{query}")
    if fragment.startswith(("#/", "#!")):  # the route of a single-page application
        return Page(host, address + fragment.rstrip("/").removesuffix("#"), "")
    return Page(host, address, fragment if fragment != "#" else "")


@lru_cache(maxsize=65_536)
def _ascii_host(host: str) -> str:
    try:
        host = normalize_url(f"http://{host}/").removeprefix("http://").removesuffix("/")
    except ValueError:
        host = host.lower()
    return host.rstrip(".")


def _unescaped(part: str) -> str:
    if "%" not in part:
        return part
    part = _ESCAPE.sub(lambda escape: escape[0].upper(), part)
    return _ESCAPES.sub(lambda escapes: unquote(escapes[0], errors="backslashreplace"), part)
