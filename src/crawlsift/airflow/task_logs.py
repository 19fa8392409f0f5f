"""What a task says: in its log, and in its label in the UI's lists."""

import logging
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.errors import CrawlsiftError

log = logging.getLogger("airflow.task.crawlsift")

LABEL = "{{ label }}"
"""The `map_index_template` that `label` fills."""
_LOG_WIDTH = 80


def label(text: str) -> None:
    """Name this instance of a task in the UI, where lists show it as the map index."""
    context: Any = get_current_context()
    context["label"] = as_text(text)[:250]  # the width of Airflow's column


def _some_of(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 3 else f"{len(names):,}: {names[0]} to {names[-1]}"


def in_short(done: Mapping[str, Sequence[str]]) -> str:
    """Each verb that has crawls, as in "decided a, b; trimmed a"."""
    return "; ".join(f"{verb} {_some_of(names)}" for verb, names in done.items() if names)


def tell(message: str, level: int = logging.INFO) -> None:
    """In short lines, since the UI does not wrap a log unless it is asked to."""
    for line in as_text(message).splitlines():
        for part in textwrap.wrap(line, _LOG_WIDTH, break_long_words=False, break_on_hyphens=False):
            log.log(level, "%s", part)


def warn(message: str) -> None:
    tell(message, logging.WARNING)


@contextmanager
def logging_why() -> Iterator[None]:
    """Around every task. Airflow folds away why one skipped."""
    try:
        yield
    except AirflowSkipException as skip:
        tell(f"Skipped. {skip}")
        raise
    except AirflowFailException as error:
        raise AirflowFailException(as_text(str(error))) from None


def tell_cause(context: Any) -> None:
    """A callback. The UI opens a log at its end, so the cause has to follow the traceback."""
    error = context.get("exception")
    if isinstance(error, AirflowFailException | CrawlsiftError):
        log.info("::endgroup::")  # of the folded lines that callbacks run in
        tell(str(error), logging.ERROR)
        log.info("::group::Post Execute")


def as_text(message: str) -> str:
    """Airflow's logs and XCom take only UTF-8, which the name of a folder need not be."""
    return message.encode(errors="backslashreplace").decode()


def in_words(counts: dict[str, Any]) -> str:
    return "; ".join(f"{name} {count:,}" for name, count in counts.items())
