"""The source files from which `dedupe` copies its rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from crawlsift.errors import BadFileError, CrawlError, StorageError, changed_error
from crawlsift.formats.allowance import Allowance
from crawlsift.formats.composition import stamp_now
from crawlsift.formats.crawl import list_crawl
from crawlsift.formats.rows import SourceFile
from crawlsift.pipeline.export.naming import type_of
from crawlsift.pipeline.export.targets import Target
from crawlsift.runner.context import Context
from crawlsift.storage.opening import open_folder


class Sources:
    def __init__(self, ctx: Context) -> None:
        self._allowance = Allowance(ctx.memory, ctx.checkpoint)
        self._listed = cache(lambda source, reading: list_crawl(open_folder(source), reading))

    @contextmanager
    def unchanged(self, target: Target) -> Iterator[SourceFile | None]:
        """The target's source, unless its rows are to come from the lake.

        It has to be the file that was decided, both before it is read and afterwards.
        """
        shard, own = target.shard, type_of(target.shard.path, target.reading)
        if not target.job.options.mirrors or own.format != target.style.format:
            yield None
            return
        source = target.job.crawls[target.crawl].crawl.source
        try:
            root, listing = self._listed(source, target.reading)
        except CrawlError as error:  # it could be listed as the run began
            if isinstance(error.__cause__, OSError | StorageError):
                raise
            raise changed_error(source) from error
        composition = listing.compositions.get(shard.path)
        file = SourceFile(root, shard.path, *own, target.reading, self._allowance, composition)

        def require_unchanged() -> None:
            if stamp_now(root, shard.path, composition) != shard.stamp:
                raise changed(file)

        require_unchanged()
        try:
            yield file
        except BadFileError:
            require_unchanged()
            raise
        require_unchanged()


def changed(file: SourceFile) -> CrawlError:
    return changed_error(f"{file.folder.url}/{file.path}")
