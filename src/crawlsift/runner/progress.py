"""What a run tells its `progress` callback."""

from typing import Self


class Activity(str):
    """A label, such as `Deciding 2026-01-01`, that knows more for whoever asks."""

    stage: str
    amount: int
    unit: str
    """The whole of the work is `amount` of these."""

    def __new__(cls, label: str, amount: int = 0, unit: str = "", stage: str = "") -> Self:
        activity = super().__new__(cls, label)
        activity.amount, activity.unit, activity.stage = amount, unit, stage
        return activity

    def at(self, stage: str) -> Self:
        return type(self)(self, self.amount, self.unit, stage)
