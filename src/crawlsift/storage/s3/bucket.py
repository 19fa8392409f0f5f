"""The requests that crawlsift makes of a bucket."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from boto3.s3.transfer import TransferConfig
from botocore import exceptions

from crawlsift.errors import AccessError
from crawlsift.storage import credentials
from crawlsift.storage.s3.client import ATTEMPTS, client_for
from crawlsift.storage.s3.errors import meaning, missing, status_of

_UPLOADS = TransferConfig(multipart_threshold=64 << 20, multipart_chunksize=32 << 20)
_BROKEN_ANSWER = (exceptions.HTTPClientError, exceptions.IncompleteReadError)


class Part(NamedTuple):
    data: bytes
    size: int
    """Of the whole object."""
    etag: str


class Bucket:
    """Only a missing or changed object is an OSError, which callers may blame on the file."""

    def __init__(self, name: str, credentials_name: str) -> None:
        self.name = name
        self.immutable: tuple[str, ...] = ()
        """The prefixes of keys that are only ever written with the same bytes."""
        self._credentials_name = credentials_name
        self._is_there = False

    @cached_property
    def _client(self) -> Any:
        # On first use: a lake names its sources long after their credentials are gone.
        return client_for(credentials.named(self._credentials_name))

    @contextmanager
    def _naming_errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except (exceptions.ClientError, exceptions.BotoCoreError, RuntimeError) as error:
            if ours := meaning(error, self.name, key, vars(self).get("_client")):
                raise ours from error
            raise
        self._is_there = True

    def pages(self, prefix: str, **options: Any) -> Iterator[dict[str, Any]]:
        while True:
            with self._naming_errors(prefix):
                page = self._client.list_objects_v2(Bucket=self.name, Prefix=prefix, **options)
            yield page
            if not page["IsTruncated"]:
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def old_versions(self, prefix: str) -> Iterator[dict[str, Any]]:
        """Not the markers of deletion, which hold nothing."""
        options: dict[str, str] = {}
        while True:
            with self._naming_errors(prefix):
                page = self._client.list_object_versions(Bucket=self.name, Prefix=prefix, **options)
            yield from (each for each in page.get("Versions", ()) if not each["IsLatest"])
            if not page.get("IsTruncated"):
                return
            options = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker")}

    def _is_listed(self, key: str) -> bool:
        first = next(self.pages(key, MaxKeys=1)).get("Contents", ())
        return any(entry["Key"] == key for entry in first)

    def may_list(self, prefix: str) -> bool:
        try:
            next(self.pages(prefix, MaxKeys=1))
        except AccessError:
            return False
        return True

    def head(self, key: str) -> dict[str, Any] | None:
        """An object as a listing would describe it, if it is there."""
        with self._naming_errors(key):
            try:
                found = self._client.head_object(Bucket=self.name, Key=key)
            except exceptions.ClientError as error:
                status = status_of(error)
                if status == 404 and self._is_there:
                    return None
                # The answer to HEAD has no body to say what is wrong, or missing.
                is_listed = status < 500 and self._is_listed(key)
                if status == 404 or (status == 403 and not is_listed):
                    return None
                raise
        return {**found, "Key": key, "Size": found["ContentLength"]}

    def get(self, key: str, **options: str) -> Part:
        with self._naming_errors(key):
            for attempt in count(1):
                try:
                    answer = self._client.get_object(Bucket=self.name, Key=key, **options)
                except exceptions.ClientError as error:
                    if status_of(error) == 416 and "IfMatch" not in options:
                        return Part(b"", 0, "")  # an empty object has no range
                    # With rights to one prefix only, a missing key may be refused instead.
                    if status_of(error) == 403 and not self._is_listed(key):
                        raise missing(f"s3://{self.name}/{key}") from error
                    raise
                try:
                    data = answer["Body"].read()
                    break
                except _BROKEN_ANSWER:  # botocore tries again only until the headers have come
                    if attempt == ATTEMPTS:
                        raise
                    time.sleep(0.05 * 2**attempt)
        size = answer.get("ContentRange", "").rpartition("/")[2] or len(data)
        return Part(data, int(size), answer["ETag"])

    def put(self, key: str, data: bytes, **options: str) -> None:
        with self._naming_errors(key):
            for attempt in count(1):
                try:
                    self._client.put_object(Bucket=self.name, Key=key, Body=data, **options)
                    return
                except exceptions.ClientError as error:
                    # 409: a rival's write is under way, and may yet fail. Only 412 says it won.
                    if status_of(error) != 409 or attempt == ATTEMPTS:
                        raise
                    time.sleep(0.05 * 2**attempt)

    def upload(self, key: str, local: Path) -> None:
        with self._naming_errors(key), local.open("rb") as file:
            self._client.upload_fileobj(file, self.name, key, Config=_UPLOADS)

    def delete(self, key: str, **options: str) -> int:
        """Returns how many requests that took."""
        with self._naming_errors(key):
            answer = self._client.delete_object(Bucket=self.name, Key=key, **options)
        return 1 + int(answer["ResponseMetadata"].get("RetryAttempts", 0))
