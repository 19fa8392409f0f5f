"""From decided crawls to what readers see."""

from typing import TYPE_CHECKING

from crawlsift.runner.stage import modules_on_demand

if TYPE_CHECKING:
    from crawlsift.pipeline.publish import clusters as clusters
else:
    __getattr__ = modules_on_demand(__name__)
