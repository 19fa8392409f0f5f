"""Boilerplate in plain Python: the definition that the stages are tested against.

A line that many pages of a crawl hold is either a template's, or the body of a much-copied page.
What tells them apart is the pages: a template's have content of their own, and share hosts.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from crawlsift.text import unicode

LEAST_PAGES = 10
"""So many pages make a line common, and so many voters make it boilerplate."""
LEAST_VOTER_BYTES = 100
"""A page votes for its common lines if it has this much in lines that are not common."""
LEAST_VOTERS_A_HOST = 2
"""On average. A story that ten sites have once each is no template."""
LEAST_COMPARED_BYTES = 40
"""A page with less than this beside its boilerplate is compared whole."""
_LINES_SHOWN = 5
BLANKS = b" \t\n\r\x0b\x0c"


class Line(NamedTuple):
    content: bytes
    """Without the blanks around it."""
    start: int
    end: int
    """In bytes, with its break."""


class Template(NamedTuple):
    """Where a text's boilerplate lies."""

    spans: list[int]
    """The start and the end of each run of it, in bytes."""
    whole: bool
    """Whether the text is compared with it, for having next to nothing else."""


NOTHING = Template([], whole=False)


def lines(text: str) -> Iterator[Line]:
    """Those with a letter or a digit. The others say nothing about a template."""
    properties, start, data = unicode.tables().properties, 0, text.encode()
    wanted = unicode.WORD | unicode.UNSPACED
    for line in data.split(b"\n"):
        end = min(start + len(line) + 1, len(data))
        content = line.strip(BLANKS)
        if content[:1].isalnum() or any(properties[ord(each)] & wanted for each in line.decode()):
            yield Line(content, start, end)
        start = end


def elect(pages: Iterable[tuple[str, str | None]], least: int = LEAST_PAGES) -> dict[bytes, int]:
    """The boilerplate of some texts and their hosts, with the number of pages that hold each."""
    held = [(text, host, {line.content for line in lines(text)}) for text, host in pages]
    counts = Counter(line for _, _, own in held for line in own)
    votes: dict[bytes, Counter[str | None]] = defaultdict(Counter)
    voted = set()
    for text, host, own in held:
        common = {line for line in own if counts[line] >= least}
        if text not in voted and sum(map(len, own - common)) >= LEAST_VOTER_BYTES:
            for line in common:
                votes[line][host] += 1
        voted.add(text)
    return {
        line: counts[line]
        for line, hosts in votes.items()
        if hosts.total() >= max(least, LEAST_VOTERS_A_HOST * len(hosts))
    }


def template_of(text: str, boilerplate: Container[bytes]) -> Template:
    """A run of boilerplate takes in the lines with no letter within it, and at the text's ends."""
    spans: list[int] = []
    own, in_run, is_first = 0, False, True
    for line in lines(text):
        if line.content not in boilerplate:
            own += len(line.content)
        elif in_run:
            spans[-1] = line.end
        else:
            spans += [0 if is_first else line.start, line.end]
        in_run, is_first = line.content in boilerplate, False
    if in_run:
        spans[-1] = len(text.encode())
    return Template(spans, own < LEAST_COMPARED_BYTES)


def parts(text: str, template: Template) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it is ignored in comparing."""
    data = text.encode()
    bounds = [0, *([] if template.whole else template.spans), len(data)]
    pieces = enumerate(pairwise(bounds))
    return [(data[start:end].decode(), n % 2 == 1) for n, (start, end) in pieces if start < end]


def compared(text: str, template: Template) -> str:
    return "".join(part for part, is_ignored in parts(text, template) if not is_ignored)


def described(text: str, template: Template) -> dict[str, Any]:
    """What is ignored, for a result. `whole` says that boilerplate is compared after all."""
    ignored = "".join(part for part, is_ignored in parts(text, template) if is_ignored)
    contents = [line.content.decode() for line in lines(ignored)]
    return {
        "lines": len(contents),
        "bytes": len(ignored.encode()),
        "first_lines": contents[:_LINES_SHOWN],
        "whole": template.whole and bool(template.spans),
    }
