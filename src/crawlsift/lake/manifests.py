"""The numbered manifests. A writer commits by creating the next one only if it is absent."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from crawlsift.errors import CrawlsiftError
from crawlsift.lake import layout
from crawlsift.lake.records import FORMAT, R, Record, State, fingerprint
from crawlsift.storage.folder import Folder

_MOST_REMEMBERED = 4


class ManifestError(CrawlsiftError):
    """The lake's newest state cannot be read, and only its user can say what to do."""

    def __init__(self, message: str, path: str = layout.MANIFESTS) -> None:
        super().__init__(message)
        self.path = path


def sealed(record: Record) -> bytes:
    """JSON with a checksum, since one flipped bit could leave it valid and wrong."""
    fields = record.model_dump(mode="json")
    return json.dumps(fields | {"checksum": fingerprint(fields)}, separators=(",", ":")).encode()


def unsealed(fields: Any, kind: type[R]) -> R:
    """Raises ValueError unless `fields` are what `sealed` wrote."""
    if not isinstance(fields, dict) or fields.pop("checksum", None) != fingerprint(fields):
        raise ValueError("wrong checksum")
    return kind.model_validate(fields)


def written_by_newer(what: str, error: ValidationError) -> CrawlsiftError:
    first = error.errors()[0]
    return CrawlsiftError(
        f"{what} was written by a newer crawlsift: this one does not know "
        f"{first['loc'][-1]} = {first['input']!r:.80}. Upgrade crawlsift."
    )


class _Parsed(NamedTuple):
    state: State
    data: bytes
    file: tuple[str, str] | None = None
    """The path and stamp of the file that was last seen to hold `data`."""


class Manifests:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._recent: list[_Parsed] = []
        """A run asks for the state dozens of times, and a manifest grows with the lake."""

    def numbers(self) -> set[int]:
        paths = (f"{layout.MANIFESTS}/{name}" for name in self._folder.names(layout.MANIFESTS))
        return {number for path in paths if (number := layout.manifest_number(path))}

    def newest(self) -> State:
        # A listing is no snapshot: it can miss a new manifest and the one cleaned up behind it.
        for _ in range(20):
            was_published = False
            if not (numbers := self.numbers()):
                was_published = self._folder.info(layout.VIEWS) is not None
                if not was_published:
                    return State()
            elif state := self.at(max(numbers)):
                return state
        raise ManifestError(
            f"The manifests of the lake are missing from {self._folder.url}/{layout.MANIFESTS}. "
            f"Restore them; or delete {layout.VIEWS} to start afresh, and ingest every crawl again."
        )

    def at(self, number: int) -> State | None:
        """From the manifest or else its spare; None if both are gone."""
        there = []
        for path in layout.manifest_and_spare(number):
            with suppress(FileNotFoundError):
                if state := self._read(path):
                    return state
                there.append(path)
        if not there:
            return None
        raise ManifestError(
            f"Damaged: {' and '.join(f'{self._folder.url}/{path}' for path in there)}. Restore "
            "the manifest; or delete it to go back to the one before, and ingest again.",
            there[0],
        )

    def _read(self, path: str) -> State | None:
        # The stamp comes first, so that a change during the reading shows the next time.
        if (info := self._folder.info(path)) is None:
            raise FileNotFoundError(path)
        file = path, info.stamp
        if known := next((each for each in self._recent if each.file == file), None):
            return known.state
        data = self._folder.read(path)
        if state := self._parse(data):
            self._remember(_Parsed(state, data, file))
        return state

    def _remember(self, parsed: _Parsed) -> None:
        others = [each for each in self._recent if each.state is not parsed.state]
        by_age = sorted([*others, parsed], key=lambda each: each.state.number)
        self._recent = by_age[-_MOST_REMEMBERED:]

    def _sealed(self, state: State) -> bytes:
        known = next((each for each in self._recent if each.state is state), None)
        return known.data if known else sealed(state)

    def _parse(self, data: bytes) -> State | None:
        if known := next((each for each in self._recent if each.data == data), None):
            return known.state
        with suppress(ValueError):
            fields = json.loads(data)
            version = fields.get("format") if isinstance(fields, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise CrawlsiftError(
                    f"The lake at {self._folder.url} has format {version}, and this "
                    f"crawlsift reads formats up to {FORMAT}. Upgrade crawlsift."
                )
            try:
                return unsealed(fields, State)
            except ValidationError as error:  # its checksum holds, so this is no damage
                raise written_by_newer(f"The lake at {self._folder.url}", error) from None
        return None

    def is_intact(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            return self._parse(self._folder.read(path)) is not None
        return False

    def add(self, state: State) -> bool:
        """Whether `state` has become the newest. It has not if another took its number first."""
        data = sealed(state)
        with suppress(FileExistsError):
            self._folder.write(layout.manifest(state.number), data, exclusive=True)
            self._remember(_Parsed(state, data))
            # A number that cleaning had freed can be taken again; such a commit is not seen.
            return max(self.numbers(), default=0) == state.number
        return False

    def settle(self, state: State) -> None:
        """Give a manifest its spare, or fix one from the other.

        Call it once `views.sql` shows this state or a later one: the readers' grace period for
        earlier states runs from the spare's time.
        """
        for path in layout.manifest_and_spare(state.number):
            if state.number and not self.is_intact(path):
                self._folder.write(path, self._sealed(state))
