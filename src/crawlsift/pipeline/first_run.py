"""A machine's first run compiles the kernels. It says so, and has a second process take half."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crawlsift.native import cold
from crawlsift.runner.context import Context
from crawlsift.settings import Settings

_LABEL = "Compiling for this processor, once"
# The modules whose kernels are left to it. Meanwhile this process compiles the normalizer.
_THEIRS = ("tokenizing", "shingling", "signing", "candidates", "rule")


@contextmanager
def sharing_compiling(ctx: Context, settings: Settings) -> Iterator[None]:
    others: list[subprocess.Popen[bytes]] = []
    is_cold = False

    def watch(module: str) -> bool:
        nonlocal is_cold
        if not is_cold:
            is_cold = True
            ctx.progress(_LABEL, 0, 1)
            with suppress(OSError):
                others.extend([_start(settings)] if ctx.threads > 1 else [])
        ctx.checkpoint()
        return module.endswith(_THEIRS) and any(other.poll() is None for other in others)

    cold.watchers.append(watch)
    try:
        yield
    finally:
        cold.watchers.remove(watch)
        for other in others:
            other.kill()
            other.wait()


def _start(settings: Settings) -> "subprocess.Popen[bytes]":
    """If it fails, this process compiles what is missing, and meets the error itself."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "crawlsift.pipeline.precompile",
        settings.model_dump_json(),
    ]
    path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=os.environ | path)
