"""What is compared of two pages, in plain Python. `pairing.py` is tested against it.

Each crawl has its own boilerplate. So that a pair is compared under one set of lines, a line that
is boilerplate in either page is ignored in both.
"""

from collections.abc import Sequence
from typing import NamedTuple

from crawlsift.text.boilerplate import (
    LEAST_COMPARED_BYTES,
    LEAST_VOTER_BYTES,
    Template,
    lines,
    template_of,
)

PROSE_BYTES = 90
"""A line this long is prose, and a shorter one may be a link, a label or a heading."""


class Pair(NamedTuple):
    templates: tuple[Template, Template]
    """What is ignored of each."""
    size: int
    """Of the larger content: the bytes in its lines that are not boilerplate."""
    is_outweighed: bool
    """Whether more is ignored of the first page alone than there is to compare. An article that
    ten pages quote counts as boilerplate, and may leave only their datelines."""


def marked_lines(text: str, template: Template) -> set[bytes]:
    spans = list(zip(template.spans[::2], template.spans[1::2], strict=True))
    return {line.content for line in lines(text) if any(a <= line.start < b for a, b in spans)}


def pair_of(texts: Sequence[str], templates: Sequence[Template]) -> Pair:
    ignored = set[bytes]().union(*map(marked_lines, texts, templates))
    own = [[line.content for line in lines(text)] for text in texts]
    size = max(sum(len(line) for line in each if line not in ignored) for each in own)
    is_whole = size < LEAST_COMPARED_BYTES
    least = PROSE_BYTES if size >= LEAST_VOTER_BYTES else 0
    lost = ignored.difference(own[1])
    differing = sum(len(line) for line in own[0] if line in lost and len(line) >= least)
    first, second = (template_of(text, ignored)._replace(whole=is_whole) for text in texts)
    return Pair((first, second), size, differing > size and not is_whole)
