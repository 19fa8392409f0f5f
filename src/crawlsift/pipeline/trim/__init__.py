"""Trimming: find the text of kept documents that repeats, and where it stays."""

from typing import TYPE_CHECKING

from crawlsift.runner.stage import modules_on_demand

if TYPE_CHECKING:
    from crawlsift.pipeline.trim import cut as cut
    from crawlsift.pipeline.trim import follow as follow
    from crawlsift.pipeline.trim import match as match
    from crawlsift.pipeline.trim import occurrences as occurrences
    from crawlsift.pipeline.trim import record as record
    from crawlsift.pipeline.trim import store as store
else:
    __getattr__ = modules_on_demand(__name__)
