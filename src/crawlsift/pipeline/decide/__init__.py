"""From a signed crawl to a decision for each of its rows."""

from typing import TYPE_CHECKING

from crawlsift.runner.stage import modules_on_demand

if TYPE_CHECKING:
    from crawlsift.pipeline.decide import buckets as buckets
    from crawlsift.pipeline.decide import copies as copies
    from crawlsift.pipeline.decide import fetching as fetching
    from crawlsift.pipeline.decide import kept_keys as kept_keys
    from crawlsift.pipeline.decide import partitioning as partitioning
    from crawlsift.pipeline.decide import ranking as ranking
    from crawlsift.pipeline.decide import resolve as resolve
    from crawlsift.pipeline.decide import rows as rows
    from crawlsift.pipeline.decide import screen as screen
    from crawlsift.pipeline.decide import verify as verify
    from crawlsift.pipeline.decide import windows as windows
    from crawlsift.pipeline.decide import witnesses as witnesses
else:
    __getattr__ = modules_on_demand(__name__)
