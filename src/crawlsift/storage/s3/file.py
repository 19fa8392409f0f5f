"""An S3 object as a seekable file."""

from crawlsift.storage.ranged_file import RangedFile
from crawlsift.storage.s3.bucket import Bucket, Part
from crawlsift.storage.s3.errors import replaced

_TAIL = 256 << 10


def tail_of(bucket: Bucket, key: str) -> Part:
    """One request brings the size, a Parquet footer, and the whole of a small file."""
    return bucket.get(key, Range=f"bytes=-{_TAIL}")


def open_object(bucket: Bucket, key: str, tail: Part) -> RangedFile:
    # Under SSE-KMS equal bytes get a new ETag, which means nothing where no others can come.
    version = {} if key.startswith(bucket.immutable) else {"IfMatch": tail.etag}

    def fetch(first: int, stop: int) -> bytes:
        part = bucket.get(key, Range=f"bytes={first}-{stop - 1}", **version)
        if part.size != tail.size:
            raise replaced(f"s3://{bucket.name}/{key}")
        return part.data

    return RangedFile(tail.size, fetch, tail.data)
