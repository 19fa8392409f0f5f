"""What a `dedupe` compares its sources with, and neither changes nor writes out."""

from dataclasses import dataclass, field

from crawlsift.lake.records import Decided, Published, fingerprint


@dataclass(frozen=True)
class References:
    lakes: list[str] = field(default_factory=list)
    decided: list[Decided] = field(default_factory=list)
    """The crawls of those lakes, whose files are read where they lie."""
    sources: list[str] = field(default_factory=list)
    """The names of this lake's crawls whose rows all count as kept."""

    def __bool__(self) -> bool:
        return bool(self.lakes or self.sources)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.sources, [entry.decision.fingerprint for entry in self.decided])

    def left_out_of(self, published: Published) -> Published:
        own = [entry for entry in published.crawls if entry.crawl.name not in self.sources]
        return published.model_copy(update={"crawls": own}) if self.sources else published
