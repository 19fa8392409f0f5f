"""Every Python that has this folder on its path logs its tasks, and falls into `trapping`'s
traps."""

import os
import signal
import time
from pathlib import Path

from crawlsift.runner import context, heartbeat, stage

FOLDER = Path(os.environ["TRAPS"])
context._PARTITION_DOCUMENTS, heartbeat.HEARTBEAT_SECONDS = 25, 0.2
_perform = stage.JobKind.perform


def _takes(name):
    try:
        (FOLDER / name).rename(FOLDER / f"{name}.taken")
    except FileNotFoundError:
        return False
    return True


def perform(kind, ctx, work, stage, number):
    if _takes(f"kill.{stage.name}") or (FOLDER / f"always-kill.{stage.name}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    if _takes(f"hold.{stage.name}"):
        while (FOLDER / f"hold.{stage.name}.taken").exists():
            time.sleep(0.05)
    result = _perform(kind, ctx, work, stage, number)
    with (FOLDER / "log").open("a") as log:
        print(work.id, stage.name, number, os.getpid(), os.environ.get("NODE", "-"), file=log)
    return result


stage.JobKind.perform = perform
