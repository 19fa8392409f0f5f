"""What a crawl's folder says about its files, for ranking them and for writing it again."""

from dataclasses import dataclass, field
from typing import Any

from crawlsift.formats.splits import NOT_EVALUATION, Config


@dataclass(frozen=True)
class Dataset:
    configs: dict[str, Config] = field(default_factory=dict)
    ranks: dict[str, int] = field(default_factory=dict)
    """Of the shards that rank before the others, since they are evaluation data."""
    tables: list[str] = field(default_factory=list)
    """How the paths of the files of Delta and Iceberg tables start."""
    saved: dict[str, Any] = field(default_factory=dict)
    """By path, the JSON that `save_to_disk` wrote beside the data."""

    def rank_of(self, path: str) -> int:
        return self.ranks.get(path, NOT_EVALUATION)
