"""The references of a `dedupe`: sources that are signed beside it, and lakes that are only read."""

import glob
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any

from crawlsift.errors import UsageError, first_few
from crawlsift.formats.crawl import name_of
from crawlsift.lake.lake import Lake, is_lake
from crawlsift.lake.records import Published
from crawlsift.lake.references import References
from crawlsift.lake.results import RESULTS, Recipes
from crawlsift.lake.takedown import is_unfinished
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.settings import Settings
from crawlsift.storage.folder import Folder, Location
from crawlsift.storage.opening import open_folder

_COMPARED = ("templates", "signatures", "features", "keys")
"""The stored results that two crawls must have made alike."""
_INHERITED = {name for result in _COMPARED for name in RESULTS[result].settings}
_INHERITED |= {"verify", "keep_distinct", "roles"}


class Against:
    def __init__(self, locations: Sequence[Location]) -> None:
        self.places = list(map(open_folder, locations))
        self._lakes: dict[str, Published] = {}
        self._sources: dict[str, Folder] = {}
        for place in self.places:
            if not is_lake(place):
                continue
            lake = Lake.open(place.url)
            if is_unfinished(lake, lake.state()):
                raise UsageError(
                    f"A takedown in {place.url} is unfinished. `crawlsift ingest LAKE` finishes it."
                )
            self._lakes[place.url] = lake.state().published
        self._decided = [entry for published in self._lakes.values() for entry in published.crawls]
        names = Counter(entry.crawl.name for entry in self._decided)
        if twice := [name for name, times in names.items() if times > 1]:
            raise UsageError(f"Two of the reference lakes have a crawl called {first_few(twice)}.")

    def named_apart(self, names: list[str]) -> list[str]:
        """The names of the new sources. It gives the references that are sources theirs."""
        taken = {entry.crawl.name for entry in self._decided}

        def free(name: str, ending: str) -> str:
            longer = (f"{name}-{ending}" + f"-{n}" * (n > 1) for n in count(1))
            name = name if name not in taken else next(n for n in longer if n not in taken)
            taken.add(name)
            return name

        names = [free(name, "new") for name in names]
        sources = (place for place in self.places if place.url not in self._lakes)
        self._sources = {free(name_of(place), "reference"): place for place in sources}
        return names

    def settings(self, changes: dict[str, Any]) -> dict[str, Any]:
        """`changes`, on top of how the lakes compare, and with the references ranking first."""
        if published := next(iter(self._lakes.values()), None):
            changes = published.settings.model_dump(include=_INHERITED) | changes
        settings = Settings().changed(changes)
        for url, published in self._lakes.items():
            _require_alike(url, published, settings)
        if not self._sources:
            return changes
        return changes | {"priority": [*map(glob.escape, self._sources), *settings.priority]}

    @property
    def requests(self) -> list[Request]:
        return [Request(name, place.url, replace=True) for name, place in self._sources.items()]

    @property
    def references(self) -> References:
        return References(list(self._lakes), self._decided, list(self._sources))


def _require_alike(url: str, published: Published, settings: Settings) -> None:
    steps = {RESULTS[name].step for name in _COMPARED} - {"marking"}
    ours, theirs = (
        {step: Recipes(each).made.get(step) for step in steps}
        for each in (settings, published.settings)
    )
    if ours != theirs:
        differing = [
            n for n in sorted(_INHERITED) if getattr(settings, n) != getattr(published.settings, n)
        ]
        raise UsageError(
            f"The reference {url} was signed with another {first_few(differing)}. Leave that "
            "setting out, to compare as the lake does."
        )
    for entry in published.crawls:
        if entry.decision.is_format_1 or ours != {
            step: entry.crawl.made.get(step) for step in steps
        }:
            raise UsageError(
                f"The reference {url} is out of date. Run `crawlsift ingest` on it first."
            )
