"""What an error in deciding or trimming means for the crawl."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crawlsift.errors import CrawlsiftError, DamageError, DataError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Record, fingerprint
from crawlsift.lake.results import Recipes
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.pipeline.backlog import leave_out
from crawlsift.pipeline.decide.job import DedupJob
from crawlsift.pipeline.trim.job import TrimJob
from crawlsift.runner.context import Context
from crawlsift.runner.stage import Stage


class LeftOutError(CrawlsiftError):
    """The crawl cannot be decided under these settings. Its job has ended, and the others go on."""


class _LastError(Record):
    message: str


@contextmanager
def handling_errors(
    ctx: Context, work: Workspace, job: DedupJob | TrimJob, stage: Stage
) -> Iterator[None]:
    """Bad data leaves the crawl out. Any other error may pass, and is noted for `status`."""
    try:
        yield
    except (DamageError, JobGoneError):
        raise
    except DataError as error:
        message = f"It cannot be decided, for {stage.name} fails on its data. {error}"
        leave_out(ctx.lake, Recipes(job.settings).stamps, job.crawl.name, message)
        if not work.is_held:  # whose other tasks may be at work beside this one
            work.discard()
        raise LeftOutError(message) from error
    except Exception as error:
        said = str(error) if isinstance(error, CrawlsiftError | OSError) else repr(error)
        with suppress(OSError, CrawlsiftError):  # the same error may stop this, too
            noted = _LastError(message=f"{stage.name} failed: {said}")
            ctx.lake.remember(fingerprint("hindrance", job.fingerprint), noted)
        raise


def last_error(lake: Lake, result: str) -> str | None:
    """What stopped the last try at the decisions or cuts of this fingerprint, if anything did."""
    noted = lake.recall(fingerprint("hindrance", result), _LastError)
    return noted.message if noted else None
