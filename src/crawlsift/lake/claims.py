"""How a commit and a cleaner keep apart, without waiting and however long either one stalls.

Files are named by their contents, so a writer may come to use the very name that a cleaner is
about to delete. Each therefore announces itself, and only then looks for the other:

    cleaner   notice of the files to go    read claims, then manifests   delete   lift the notice
    commit    claim on the files it adds   read notices, then the files  commit   lift the claim

Whichever announces second sees the first, or else its outcome. The cleaner spares what is claimed
or committed. The commit refuses what is under notice or gone, and such a file is stored again under
another name. What a dead process leaves holds up nobody: a notice only keeps its names out of use,
and a claim is void once the number of its manifest is taken.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from crawlsift.lake import layout
from crawlsift.lake.layout import HEX
from crawlsift.storage.folder import Folder
from crawlsift.storage.owners import owned_name, owner_is_dead

_NOTICE = re.compile(rf"({HEX})\.txt")
_CLAIM = re.compile(rf"([0-9]+)\.{HEX}\.txt")


def _lines(paths: Collection[str]) -> bytes:
    return "".join(f"{path}\n" for path in sorted(paths)).encode()


def _listed_in(folder: Folder, path: str) -> set[str]:
    with suppress(FileNotFoundError):  # lifted just now
        return set(folder.read(path).decode(errors="replace").split())
    return set()


class Notices:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._read: dict[str, set[str]] = {}

    def _standing(self) -> list[re.Match[str]]:
        return list(filter(None, map(_NOTICE.fullmatch, self._folder.names(layout.CLEANING))))

    def doomed(self) -> set[str]:
        """The names that may be deleted at any time. Ask before looking whether a file is there."""
        known = self._read  # a notice never grows
        self._read = standing = {
            name: known.get(name) or _listed_in(self._folder, f"{layout.CLEANING}/{name}")
            for name in (notice[0] for notice in self._standing())
        }
        return set().union(*standing.values())

    @contextmanager
    def given(self, paths: Collection[str]) -> Iterator[set[str]]:
        """Yields a set for the files whose deletion may yet reach the store, which stay doomed."""
        notice, under_way = f"{layout.CLEANING}/{owned_name()}.txt", set[str]()
        try:
            self._folder.write(notice, _lines(paths))
            yield under_way
        finally:
            if under_way and self._folder.is_remote:
                self._folder.write(notice, _lines(under_way))
            else:
                self._folder.delete(notice)

    def lift_dead(self) -> None:
        if not self._folder.is_remote:  # where a request may outlive its process
            for notice in self._standing():
                if owner_is_dead(notice[1]):
                    self._folder.delete(f"{layout.CLEANING}/{notice[0]}")


@contextmanager
def claim(folder: Folder, number: int, paths: Collection[str]) -> Iterator[None]:
    """For the manifest `number`. After an error it stays, as that write may yet reach the store."""
    path = f"{layout.CLAIMS}/{number}.{owned_name()}.txt"
    folder.write(path, _lines(paths))
    yield
    folder.delete(path)


def claims(folder: Folder) -> list[tuple[str, int, set[str]]]:
    """Each claim's path, the number of its manifest, and the files that it is for."""
    found = filter(None, map(_CLAIM.fullmatch, folder.names(layout.CLAIMS)))
    numbers = {f"{layout.CLAIMS}/{name[0]}": int(name[1]) for name in found}
    return [(path, number, _listed_in(folder, path)) for path, number in numbers.items()]
