"""A prefix in an S3 bucket, written `s3://[CREDENTIALS@]BUCKET/PREFIX`."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

from crawlsift.errors import AccessError, StorageError, UsageError
from crawlsift.storage.folder import STAGING_PREFIX, FileInfo, Folder
from crawlsift.storage.owners import owned_name
from crawlsift.storage.s3.bucket import Bucket
from crawlsift.storage.s3.errors import UnsupportedError
from crawlsift.storage.s3.file import open_object, tail_of

_MOST_RIVALS = 100


class S3Folder(Folder):
    is_remote = True

    def __init__(self, url: str, bucket: Bucket | None = None) -> None:
        self.url = url.rstrip("/")
        authority, _, prefix = url.removeprefix("s3://").rstrip("/").partition("/")
        name, _, bucket_name = authority.rpartition("@")
        if not bucket_name or ":" in authority:
            raise UsageError(
                "Write an S3 location as s3://BUCKET/PREFIX or s3://NAME@BUCKET/PREFIX, where "
                "NAME is an AWS profile, an Airflow connection or `anonymous`, never a secret. "
                "An endpoint goes in AWS_ENDPOINT_URL."
            )
        self._bucket = bucket or Bucket(bucket_name, name)
        self._prefix = f"{prefix}/" if prefix else ""

    def _at(self, url: str) -> Self:
        return type(self)(url, self._bucket)

    def _describe(self, entry: dict[str, Any]) -> FileInfo:
        stamp = f"{entry['Size']}-{entry['ETag']}".replace('"', "")
        path = entry["Key"].removeprefix(self._prefix)
        return FileInfo(path, entry["Size"], entry["LastModified"].timestamp(), stamp)

    def as_file(self) -> FileInfo | None:
        if not self._prefix:
            return None
        try:
            return super().as_file()
        except AccessError:
            if self._bucket.may_list(self._prefix[:-1]):
                raise
        # Rights to PREFIX/* do not cover the bare key. This raises if there are none to either.
        self.exists()
        return None

    def canonical(self) -> str:
        return f"s3://{self._bucket.name}/{self._prefix}".rstrip("/")

    def exists(self) -> bool:
        page = next(self._bucket.pages(self._prefix, MaxKeys=1))
        return bool(page.get("Contents") or page["IsTruncated"] or not self._prefix)

    def info(self, path: str) -> FileInfo | None:
        entry = self._bucket.head(self._prefix + path)
        return self._describe(entry) if entry else None

    def walk(self, path: str = "") -> Iterator[FileInfo]:
        for page in self._bucket.pages(self._prefix + (f"{path}/" if path else "")):
            for entry in page.get("Contents", ()):
                if not entry["Key"].endswith("/"):  # consoles make such markers for folders
                    yield self._describe(entry)

    def names(self, path: str) -> list[str]:
        prefix = self._prefix + (path and f"{path}/")
        pages = list(self._bucket.pages(prefix, Delimiter="/"))
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", ())]
        keys += [entry["Prefix"] for page in pages for entry in page.get("CommonPrefixes", ())]
        return list({key[len(prefix) :].removesuffix("/") for key in keys} - {""})

    def subfolders(self) -> list[str]:
        pages = self._bucket.pages(self._prefix, Delimiter="/")
        prefixes = (entry["Prefix"] for page in pages for entry in page.get("CommonPrefixes", ()))
        return sorted(filter(None, (prefix[len(self._prefix) : -1] for prefix in prefixes)))

    def open(self, path: str) -> BinaryIO:
        key = self._prefix + path
        return cast(BinaryIO, open_object(self._bucket, key, tail_of(self._bucket, key)))

    def arrow_file(self, path: str) -> Any:
        import pyarrow as pa

        return pa.PythonFile(self.open(path), mode="r")

    @contextmanager
    def ranges(self, path: str) -> Iterator[Callable[[int, int], bytes]]:
        def read(start: int, size: int) -> bytes:
            wanted = f"bytes={start}-{start + size - 1}"
            return self._bucket.get(self._prefix + path, Range=wanted).data if size else b""

        yield read

    def digest(self, path: str, checkpoint: Callable[[], None] = lambda: None) -> str:
        info = self.info(path)
        if info is None:
            raise FileNotFoundError(f"{self.url}/{path}")
        return info.stamp

    def read(self, path: str) -> bytes:
        return self._bucket.get(self._prefix + path).data

    def write(
        self, path: str, data: bytes, *, exclusive: bool = False, lasting: bool = True
    ) -> None:
        self._bucket.put(self._prefix + path, data, **({"IfNoneMatch": "*"} if exclusive else {}))

    def update(self, path: str, change: Callable[[bytes | None], bytes]) -> bool:
        key = self._prefix + path
        for _ in range(_MOST_RIVALS):
            try:
                before, _, etag = self._bucket.get(key)
                condition = {"IfMatch": etag}
            except FileNotFoundError:
                before, condition = None, {"IfNoneMatch": "*"}
            if (after := change(before)) == before:
                return False
            try:
                self._bucket.put(key, after, **condition)
            except (FileExistsError, FileNotFoundError):
                continue
            except UnsupportedError:  # an earlier release made lakes on stores without If-Match
                self._bucket.put(key, after)
            return True
        raise StorageError(f"{self.url}/{path} kept changing. Run again.")

    def require_conditional_writes(self) -> None:
        key = f"{self._prefix}{STAGING_PREFIX}{owned_name()}"
        self._bucket.put(key, b"")
        try:
            for header, value in {"If-None-Match": "*", "If-Match": f'"{"0" * 32}"'}.items():
                with suppress(FileExistsError):
                    self._bucket.put(key, b"", **{header.replace("-", ""): value})
                    raise AccessError(
                        f"The store of {self.url} ignores {header} on a write, so two runs could "
                        "undo each other's work. Keep the lake on a disk, or on a store with "
                        "conditional writes. Sources and exports can stay where they are."
                    )
        finally:
            self._bucket.delete(key)

    def declare_immutable(self, path: str) -> None:
        self._bucket.immutable += (f"{self._prefix}{path}/",)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="crawlsift-") as folder:
            yield Path(folder, "staged")

    def put(self, staged: Path, path: str, *, lasting: bool = True) -> None:
        self._bucket.upload(self._prefix + path, staged)

    def delete(self, path: str) -> None:
        self._bucket.delete(self._prefix + path)

    def delete_once(self, path: str) -> bool:
        return self._bucket.delete(self._prefix + path) == 1

    def _old_versions(self) -> list[dict[str, Any]]:
        try:
            return list(self._bucket.old_versions(self._prefix))
        except AccessError:
            # Few have the right to list versions, but a versioned object says that it is one.
            newest = max(self.walk(), key=lambda file: file.modified, default=None)
            if newest and "VersionId" in (self._bucket.head(self._prefix + newest.path) or {}):
                raise
            return []

    def old_versions(self) -> Iterator[FileInfo]:
        return map(self._describe, self._old_versions())

    def delete_old_versions(self, is_ours: Callable[[str], bool]) -> None:
        try:
            for version in self._old_versions():
                if is_ours(self._describe(version).path):
                    self._bucket.delete(version["Key"], VersionId=version["VersionId"])
        except AccessError as error:
            raise AccessError(
                f"The bucket keeps old versions of the files in {self.url}, and does not let them "
                "be deleted. Allow s3:ListBucketVersions and s3:DeleteObjectVersion there."
            ) from error

    def prune(self, path: str) -> None:
        """S3 has no empty folders."""

    def attach(self, connection: Any) -> str:
        from crawlsift.storage.s3.duckdb import attach

        return attach(connection, self._bucket, self._prefix)
