"""Progress as lines, for standard error that goes to a file."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from crawlsift.runner.progress import Activity

_SECONDS_BETWEEN_LINES = 30.0


@dataclass
class Step:
    label: str
    started: float
    done: int
    total: int

    def in_words(self, now: float) -> str:
        """As in `Deciding a, verify_1: 62%, 41,000 documents/s, about 3 min left`."""
        label, share, seconds = self.label, self.done / max(self.total, 1), now - self.started
        activity = label if isinstance(label, Activity) else Activity(label)
        said = [f"{label}{f', {activity.stage}' * bool(activity.stage)}: {share:.0%}"]
        if not share:
            return f"{said[0]}, for {_duration(seconds)}"
        if rate := activity.amount * share / seconds:
            is_size = activity.unit == "bytes"
            said.append(f"{rate / 1e6:,.1f} MB/s" if is_size else f"{rate:,.0f} {activity.unit}/s")
        return ", ".join([*said, f"about {_duration(seconds / share - seconds)} left"])


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def logging_progress(write: Callable[[str], None]) -> Iterator[Callable[[str, int, int], None]]:
    steps: dict[str, Step] = {}
    has_ended = threading.Event()

    def line(text: str) -> None:
        write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")

    def note(label: str, done: int, total: int) -> None:
        if (step := steps.get(label)) is None or done < step.done:
            line(f"{label}...")
            step = steps[label] = Step(label, time.monotonic(), done, total)
        step.label, step.done, step.total = label, done, total

    def now_and_then() -> None:
        """By the clock, since one task may take hours."""
        while not has_ended.wait(_SECONDS_BETWEEN_LINES):
            # A step of one part, such as waiting for Slurm, never says that it is over.
            for step in [step for step in list(steps.values()) if step.done < step.total > 1]:
                line(step.in_words(time.monotonic()))

    ticker = threading.Thread(target=now_and_then, daemon=True)
    ticker.start()
    try:
        yield note
    finally:
        has_ended.set()
        ticker.join()
