"""A document is worked on whole, so one that would not fit in memory is refused before it is."""

import pyarrow.compute as pc

from crawlsift.formats.allowance import require_memory
from crawlsift.measures.measure import Page
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.runner.context import Context

# Measured, with the process itself.
_AT_LEAST, _FOR_A_BYTE, _FOR_A_CHARACTER, _FOR_A_LINE = 200_000_000, 10, 30, 60
_WORTH_A_LOOK = 4_000_000


def within_memory(ctx: Context, job: IngestJob, path: str, page: Page) -> Page:
    settings, sizes = job.settings, pc.binary_length(page.text)
    by_character = settings.token_level == "char" or settings.fuzzy != "off"
    by_line = settings.finds_boilerplate or settings.trim == "lines"
    for row in pc.indices_nonzero(pc.greater(sizes, _WORTH_A_LOOK)).to_pylist():
        size = sizes[row].as_py()
        needed = _AT_LEAST + size * (_FOR_A_CHARACTER if by_character else _FOR_A_BYTE)
        needed += pc.count_substring(page.text[row], "\n").as_py() * _FOR_A_LINE if by_line else 0
        what = f"Under these settings, a document of {size / 1e6:,.0f} MB in {path}"
        require_memory(what, needed, ctx.memory_limit, "reject it by max_document_bytes")
    return page
