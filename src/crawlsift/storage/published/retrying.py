"""Requests to a web server, tried again with back-off. Its errors never show a library's words,
since those quote URLs, which after a redirect may be signed."""

import random
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, TypeVar

from crawlsift.errors import AccessError, StorageError

T = TypeVar("T")

MOST_TRIES = 10
FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0
_PASSING = {408, 425, 429, 500, 502, 503, 504}
_NETWORK_LIBRARIES = ("aiohttp", "httpx", "httpcore", "fsspec")


def retried(request: Callable[[int], T], url: str, hint: str) -> T:
    """`request` is told how often it has failed. `hint` says how to give credentials."""
    for failures in range(MOST_TRIES):
        try:
            return request(failures)
        except Exception as error:
            causes = list(_causes(error))
            status, headers = next(filter(None, map(_response, causes)), (0, dict[str, str]()))
            broken = next(filter(_is_of_network, reversed(causes)), None)
            if status in (404, 410) or (
                isinstance(error, FileNotFoundError) and not (status or broken)
            ):
                raise FileNotFoundError(2, "There is no such file", url) from None
            if not (status or broken):
                raise
            why = (
                _in_words(status) if status else f"the connection failed ({type(broken).__name__})"
            )
            if status and status not in _PASSING:
                raise AccessError(f"Cannot read {url}: {why}. {hint}") from None
            if any("Certificate" in type(cause).__name__ for cause in causes):
                raise AccessError(f"Cannot read {url}: its certificate is not trusted.") from None
        if failures < MOST_TRIES - 1:
            asked = headers.get("Retry-After", "")
            pause = FIRST_PAUSE * 2**failures * random.uniform(0.5, 1)
            time.sleep(min(max(pause, int(asked) if asked.isdecimal() else 0), _LONGEST_PAUSE))
    raise StorageError(
        f"Cannot read {url} after {MOST_TRIES} tries: {why}. Run again: finished work is kept."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """fsspec reports every failure to look a file up as its absence."""
    while error:
        yield error
        error = error.__cause__


def _response(error: Any) -> tuple[int, Any] | None:
    response = getattr(error, "response", error)
    status = getattr(response, "status_code", None) or getattr(response, "status", None)
    return (status, response.headers or {}) if status else None


def _is_of_network(error: BaseException) -> bool:
    is_a_librarys = type(error).__module__.startswith(_NETWORK_LIBRARIES)
    return is_a_librarys or isinstance(error, ConnectionError | TimeoutError)


def _in_words(status: int) -> str:
    phrase = next((each.phrase for each in HTTPStatus if each == status), "")
    return f"the server says {status} {phrase}".rstrip()
