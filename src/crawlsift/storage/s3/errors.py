"""What the errors of S3 and of botocore mean to a user."""

import errno
import os
from typing import Any

from botocore import UNSIGNED, exceptions

from crawlsift.errors import AccessError, StorageError

_NO_CREDENTIALS = (exceptions.NoCredentialsError, exceptions.PartialCredentialsError)
_NO_TOKEN = (exceptions.SSOError, exceptions.TokenRetrievalError)
_EXPIRED = ("ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired")
_NOT_ACCEPTED = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken")
_GIVE_CREDENTIALS = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile or an Airflow connection "
    "as s3://NAME@BUCKET."
)


class UnsupportedError(AccessError):
    """A store that lacks a feature of S3."""


def status_of(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def missing(url: str) -> OSError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)


def replaced(url: str) -> OSError:
    return OSError(errno.ESTALE, "Replaced while it was being read", url)


def meaning(error: Exception, bucket: str, key: str, client: Any) -> Exception | None:
    """None for an error that is none of S3's. There is no `client` if making one failed."""
    url, said = f"s3://{bucket}/{key}", str(error).rstrip(".")
    if isinstance(error, exceptions.ClientError):
        return _of_answer(error, bucket, url, client)
    if isinstance(error, exceptions.ProfileNotFound):
        return AccessError(
            f"Cannot open {url}: {error}. The NAME in s3://NAME@BUCKET is an AWS profile, "
            "`anonymous` or, within Airflow, a connection."
        )
    if isinstance(error, _NO_CREDENTIALS):
        return AccessError(
            f"Found no credentials for {url}. {_GIVE_CREDENTIALS} For a bucket that takes "
            "unsigned requests, write s3://anonymous@BUCKET."
        )
    # botocore has no class for credentials that it refreshed in vain.
    if isinstance(error, _NO_TOKEN) or "credentials are still expired" in said:
        return _expired(url, said)
    if isinstance(error, exceptions.ParamValidationError):
        return AccessError(f"{bucket!r} is not the name of a bucket.")
    if isinstance(error, exceptions.BotoCoreError):
        return StorageError(
            f"Cannot reach {url}: {said}. Check the network and the endpoint (AWS_ENDPOINT_URL), "
            "and run again: finished work is kept."
        )
    return None


def _of_answer(error: Any, bucket: str, url: str, client: Any) -> Exception:
    details, status = error.response["Error"], status_of(error)
    code = details.get("Code")
    said = f"{details.get('Message') or 'no reason given'}".rstrip(".") + f" ({code or status})"
    if code == "NoSuchBucket":
        return AccessError(
            f"There is no bucket {bucket} at {client.meta.endpoint_url}. Check its name and the "
            "endpoint (AWS_ENDPOINT_URL), or create it."
        )
    if code == "NoSuchKey":
        return missing(url)
    if code == "InvalidObjectState":
        return AccessError(f"{url} is archived. Restore it in S3 and run again.")
    if code in _EXPIRED:
        return _expired(url, said)
    if code in _NOT_ACCEPTED:
        return AccessError(
            f"The credentials for {url} are not accepted: {said}. Check the key, its secret and "
            "its token, and that they are for this endpoint (AWS_ENDPOINT_URL)."
        )
    if status == 412 and error.operation_name == "PutObject":
        return FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), url)
    if status == 412:
        return replaced(url)
    if status in (401, 403):
        return AccessError(f"No access to {url}: {said}. {_way_in(client)}")
    if status == 501:
        return UnsupportedError(
            f"The store of {url} lacks a feature: {said}. A lake needs conditional writes "
            "(If-None-Match and If-Match)."
        )
    if code == "SlowDown" or status == 429:
        return StorageError(
            f"S3 keeps asking for fewer requests to {url}: {said}. Use fewer threads or tasks, or "
            "raise AWS_MAX_ATTEMPTS, and run again: finished work is kept."
        )
    return StorageError(f"S3 failed on {url}: {said}. Run again: finished work is kept.")


def _expired(url: str, said: str) -> Exception:
    # No AccessError: Airflow's next try looks its connection up anew, and may find it renewed.
    return StorageError(
        f"The credentials for {url} have expired: {said}. Renew them (AWS_SESSION_TOKEN and its "
        "keys, `aws sso login`, or the Airflow connection); finished work is kept. A role or a "
        "profile that renews itself outlasts a long run."
    )


def _way_in(client: Any) -> str:
    if client and client.meta.config.signature_version is UNSIGNED:
        return f"The request was anonymous, which even open data may refuse. {_GIVE_CREDENTIALS}"
    return (
        "Check what the credentials allow. If the bucket has its readers pay for requests, agree "
        "to that with AWS_REQUEST_PAYER=requester."
    )
