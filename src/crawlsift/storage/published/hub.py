"""A data set on the Hugging Face Hub, written `hf://datasets/OWNER/NAME[@REVISION][/PATH]`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from huggingface_hub import HfFileSystem

from crawlsift.errors import UsageError
from crawlsift.storage.folder import FileInfo
from crawlsift.storage.published.web import WebFolder

_PREFIX = "hf://datasets/"


class HubFolder(WebFolder):
    credentials_hint = "For a private or gated data set, set HF_TOKEN."

    def _file_system(self) -> Any:
        if not (self.url.startswith(_PREFIX) and self._is_in_a_repository):
            raise UsageError(f"Write a data set on the Hub as {_PREFIX}OWNER/NAME@REVISION/PATH.")
        return HfFileSystem(skip_instance_cache=True)  # which would remember an older listing

    @property
    def _is_in_a_repository(self) -> bool:
        return "/" in self.url.removeprefix(_PREFIX)

    @property
    def name(self) -> str:
        parts = self.url.removeprefix(_PREFIX).split("/")
        return parts[-1].partition("@")[0] if len(parts) == 2 else parts[-1]

    def _version(self, entry: dict[str, Any]) -> str:
        return str(entry["blob_id"])

    def _entry(self, path: str) -> dict[str, Any] | None:
        return super()._entry(path) if self._is_in_a_repository else None

    def exists(self) -> bool:
        return (self._entry("") or {}).get("type") == "directory"

    def walk(self, path: str = "") -> Iterator[FileInfo]:
        def inside(url: str) -> str:
            return str(self._files.resolve_path(url).path_in_repo)

        def listed(_: int) -> list[FileInfo]:
            start = len(own := inside(self.url)) + bool(own)
            found = self._files.find(f"{self.url}/{path}".rstrip("/"), detail=True)
            return [self._described(inside(name)[start:], entry) for name, entry in found.items()]

        with suppress(FileNotFoundError):
            yield from self._retried(listed, path) if self._is_in_a_repository else ()
