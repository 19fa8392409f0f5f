"""A long run keeps a note in the lake of where it is."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crawlsift.errors import CrawlsiftError
from crawlsift.lake import layout
from crawlsift.lake.running import Running
from crawlsift.runner.context import Context
from crawlsift.storage.owners import owned_name

HEARTBEAT_SECONDS = 5.0


@contextmanager
def showing_progress(ctx: Context) -> Iterator[None]:
    """A run that ends before its first heartbeat writes nothing."""
    folder, path, report = ctx.lake.folder, f"{layout.RUNNING}/{owned_name()}.json", ctx.progress
    latest, has_ended = ("Planning", 0, 1), threading.Event()

    def note(label: str, done: int, total: int) -> None:
        nonlocal latest
        latest = label, done, total
        report(label, done, total)

    def beat() -> None:
        has_written = False
        while not has_ended.wait(HEARTBEAT_SECONDS):
            (label, done, total), has_written = latest, True
            running = Running(
                host=socket.gethostname(),
                executor=ctx.workers.name,
                started=ctx.started,
                activity=label.encode(errors="replace").decode(),
                stage=getattr(label, "stage", ""),
                done=round(done / max(total, 1), 3),
            )
            with suppress(OSError, CrawlsiftError):  # which the run itself will meet
                folder.write(path, running.model_dump_json().encode(), lasting=False)
        with suppress(OSError, CrawlsiftError):
            if has_written:
                folder.delete(path)

    heart, ctx.progress = threading.Thread(target=beat, daemon=True), note
    heart.start()
    try:
        yield
    finally:
        ctx.progress = report
        has_ended.set()
        heart.join()
