"""Writing the kept documents out."""

from typing import TYPE_CHECKING

from crawlsift.runner.stage import modules_on_demand

if TYPE_CHECKING:
    from crawlsift.pipeline.export import tasks as tasks
else:
    __getattr__ = modules_on_demand(__name__)
