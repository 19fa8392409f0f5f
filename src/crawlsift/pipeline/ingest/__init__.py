"""From a crawl's source to its signed version in the lake."""

from typing import TYPE_CHECKING

from crawlsift.runner.stage import modules_on_demand

if TYPE_CHECKING:
    from crawlsift.pipeline.ingest import admit as admit
    from crawlsift.pipeline.ingest import normalize as normalize
    from crawlsift.pipeline.ingest import sign as sign
    from crawlsift.pipeline.ingest import sketching as sketching
else:
    __getattr__ = modules_on_demand(__name__)
