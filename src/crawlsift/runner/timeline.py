"""When each task of a run started and ended, and how long unlimited workers would have taken."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple


class TaskTime(NamedTuple):
    kind: str
    job: str
    stage: str
    started: float
    ended: float


def summed_up(times: Sequence[TaskTime], independent: set[str]) -> dict[str, Any]:
    """A stage takes as long as its longest task. Jobs of the `independent` kinds run side by side,
    and others one after another."""
    jobs: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for task in times:
        longest: Any = jobs[task.kind, task.job]
        longest[task.stage] = max(longest[task.stage], task.ended - task.started)
    path: Counter[str] = Counter()
    for kind in dict.fromkeys(kind for kind, _ in jobs):
        own = [stages for (its, _), stages in jobs.items() if its == kind]
        for stages in [max(own, key=Counter.total)] if kind in independent else own:
            path.update(stages)
    return {
        "count": len(times),
        "seconds": round(sum(task.ended - task.started for task in times), 3),
        "critical_path": round(path.total(), 3),
        "on_critical_path": {stage: round(seconds, 3) for stage, seconds in path.most_common()},
    }
