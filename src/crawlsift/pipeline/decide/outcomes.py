"""What tasks note for the one that ends the job."""

from crawlsift.lake.records import KeyFile, Part, Record


class Stored(Record):
    index: KeyFile | None


class Resolved(Record):
    part: Part | None
    counts: dict[str, int]
    bytes: dict[str, int]


class Visits(Record):
    """How far some partitions are."""

    last: dict[int, int]
    """For each, the round that last changed it, which names the files that hold."""
    comparisons: int
