"""Finding a crawl's boilerplate, as `text/boilerplate.py` defines it, at any size.

Tasks take turns by batch of shards and by range of line hashes, so none holds a crawl's lines:

    tally (with normalize) -> count_lines -> vote -> elect -> mark (with sign)

A segment's rows go in *chunks* of about a million lines, within which each distinct line has a
small *code*. What a range's task finds out about a line goes back to the chunks by those two.
"""

from typing import TYPE_CHECKING

from crawlsift.runner.stage import modules_on_demand

if TYPE_CHECKING:
    from crawlsift.pipeline.ingest.templates import election as election
else:
    __getattr__ = modules_on_demand(__name__)
