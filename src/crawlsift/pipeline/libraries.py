"""Importing what tasks will need before their threads start.

Two threads that import one library at once, by different modules, can each be handed it half made.
"""

import threading
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

from crawlsift.errors import CrawlsiftError
from crawlsift.formats.registry import FORMATS
from crawlsift.measures.registry import further_measures
from crawlsift.settings import Settings

_importing = threading.Lock()


def import_libraries(settings: Settings | None = None, formats: Iterable[str] = ()) -> None:
    """Those of the kernels and of SQL, of the measures that are on, and of these readers."""
    modules = ["crawlsift.native.compiling", "duckdb", "pyarrow.parquet", "pyarrow.compute"]
    for format in map(FORMATS.__getitem__, formats):
        modules += [f"crawlsift.formats.{format.folder}.reading", *format.imports]
    for entry in further_measures(settings) if settings else ():
        assert settings
        modules += [f"crawlsift.measures.{entry.where.partition('.')[0]}", *entry.imports(settings)]
    with _importing:
        for module in modules:
            with suppress(ImportError, CrawlsiftError):  # whoever needs it names the extra
                import_module(module)
        import_module("pyarrow").array([])  # which imports pandas, if that is installed
