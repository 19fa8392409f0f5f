"""What real stores and their credentials do that moto does not, put on the wire."""

import random
import time
import uuid
from types import SimpleNamespace

import buckets
import pytest
from botocore.exceptions import UnauthorizedSSOTokenError
from buckets import refusal
from lakes import cli, similar_texts, write_crawl

import crawlsift
from crawlsift.errors import AccessError, StorageError
from crawlsift.lake.lake import Lake
from crawlsift.storage import credentials
from crawlsift.storage.opening import open_folder


def key_of(request):
    """The key of a request for an object, or the prefix of a listing."""
    return request.args.get("prefix", request.path.lstrip("/").partition("/")[2])


def test_equal_bytes_are_not_uploaded_again_and_a_new_etag_stops_no_reader(
    s3, tmp_path, wire, narrow_reads
):
    etags = {}

    def like_sse_kms(request, real):
        etag = etags.get(request.path)
        if request.method == "PUT" and request.path.endswith(".parquet"):
            etags[request.path] = f'"{uuid.uuid4().hex}"'
        elif etag:
            if request.environ.pop("HTTP_IF_MATCH", etag) != etag:
                return refusal(412, "PreconditionFailed")
            answer = real()
            answer.headers["ETag"] = etag
            return answer
        return None

    wire.answer = like_sse_kms
    texts = similar_texts(0, 40)
    crawl = write_crawl(tmp_path / "a", texts)
    crawlsift.ingest(s3, crawl)
    lake = Lake.open(s3)
    copy = lake.shards(lake.state().crawls["a"])[0].documents.file
    data = lake.folder.read(copy.path)
    with crawlsift.connect(s3) as reader, lake.folder.open(copy.path) as file:
        lake.folder.write(copy.path, data)  # as two writers do that both found it missing
        assert [text for (text,) in reader.sql("SELECT text FROM documents").fetchall()] == texts
        assert file.read() == data

    for stored, uploads in [(data, 0), (data[:-1] + b"?", 1)]:
        lake.folder.write(copy.path, stored)
        wire.requests.clear()
        with lake.folder.staging() as staged:
            staged.write_bytes(data)
            assert lake.store(staged, "documents") == copy
        assert sum(request.method == "PUT" for request in wire.requests) == uploads
    with lake.folder.open(copy.path) as file, pytest.raises(OSError, match="Replaced"):
        lake.folder.write(copy.path, data[:600])
        file.read()


def test_rights_to_some_prefixes_are_enough(s3, tmp_path, wire):
    for name in ("in", "other"):
        buckets.upload(write_crawl(tmp_path / name, ["oak", "oak", "elm"]), f"{s3}/{name}")

    def policy(request, real):
        if not key_of(request).startswith(("in/", "lake/", "out/")):
            return refusal(403, "AccessDenied")
        answer = real()  # S3 may own up to a missing key only if all the bucket may be listed
        return refusal(403, "AccessDenied") if answer.status_code == 404 else answer

    wire.answer = policy
    crawlsift.init(f"{s3}/lake")
    crawlsift.ingest(f"{s3}/lake", f"{s3}/in")
    assert crawlsift.export(f"{s3}/lake", f"{s3}/out")["crawls"][0]["exported"] == 2
    for refused in (["init"], ["export", f"{s3}/lake"], ["ingest", f"{s3}/lake"]):
        ran = cli(*refused, f"{s3}/other")
        assert ran.code == 1 and "No access to" in ran.err


def test_a_file_that_may_be_listed_but_not_read_is_not_called_missing(s3, wire):
    open_folder(s3).write("a.jsonl", b"{}")
    wire.answer = lambda request, real: (
        "prefix" not in request.args and refusal(403, "AccessDenied")
    )
    with pytest.raises(AccessError, match="No access"):
        open_folder(f"{s3}/a.jsonl").as_file()


@pytest.mark.parametrize("ask", ["read", "info", "delete", "names"])
@pytest.mark.parametrize(("variable", "attempts"), [(None, 5), ("7", 7)])
def test_slow_down_is_obeyed(s3, wire, monkeypatch, ask, variable, attempts):
    pauses = []
    monkeypatch.setattr(
        "botocore.endpoint.time", SimpleNamespace(sleep=pauses.append, time=time.time)
    )
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    if variable:
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", variable)
    wire.answer = lambda request, real: refusal(503, "SlowDown")
    random.seed(0)  # for the jitter
    with pytest.raises(StorageError, match=r"fewer requests.*AWS_MAX_ATTEMPTS"):
        getattr(open_folder(s3), ask)("file")
    assert len(wire.requests) == attempts == len(pauses) + 1
    assert sum(pauses) > 3 and all(pause <= 2**n for n, pause in enumerate(pauses))


@pytest.mark.parametrize("name", ["AWS_MAX_ATTEMPTS", "AWS_RETRY_MODE", "AWS_REQUEST_PAYER"])
def test_a_wrong_variable_is_named(s3, monkeypatch, name):
    monkeypatch.setenv(name, "yes")
    with pytest.raises(AccessError, match=f"{name} is 'yes'"):
        crawlsift.status(s3)


@pytest.mark.parametrize("ask", ["read", "info", "delete"])
@pytest.mark.parametrize(
    ("status", "code", "said"),
    [
        (400, "ExpiredToken", "have expired.*Renew"),
        (400, "TokenRefreshRequired", "have expired.*Renew"),
        (400, "InvalidToken", "not accepted"),
        (403, "AccessDenied", "credentials allow.*AWS_REQUEST_PAYER"),
    ],
)
def test_a_refusal_says_what_to_fix(s3, wire, ask, status, code, said):
    wire.answer = lambda request, real: refusal(status, code)
    with pytest.raises(StorageError, match=said) as raised:
        getattr(open_folder(s3), ask)("file")
    assert isinstance(raised.value, AccessError) != ("expired" in said)  # which Airflow retries
    assert "anonymous" not in str(raised.value) and "Run again" not in str(raised.value)


@pytest.mark.parametrize(
    "error",
    [
        UnauthorizedSSOTokenError(),
        RuntimeError(
            "Credentials were refreshed, but the refreshed credentials are still expired."
        ),
    ],
)
def test_credentials_that_cannot_renew_themselves_are_called_expired(s3, monkeypatch, error):
    def refresh(credentials):
        raise error

    monkeypatch.setattr("botocore.credentials.Credentials.get_frozen_credentials", refresh)
    with pytest.raises(StorageError, match=r"have expired.*Renew"):
        crawlsift.status(s3)


def test_a_refused_anonymous_request_is_told_to_sign(s3, wire):
    wire.answer = lambda request, real: refusal(403, "AccessDenied")
    with pytest.raises(AccessError, match=r"was anonymous.*AWS_ACCESS_KEY_ID") as raised:
        open_folder(s3.replace("//", "//anonymous@")).read("file")
    assert "write s3://anonymous@" not in str(raised.value)


@pytest.mark.parametrize("where", ["variable", "profile", "connection"])
def test_a_requester_pays_only_after_agreeing_to(s3, tmp_path, wire, monkeypatch, where):
    source = buckets.upload(write_crawl(tmp_path / "a", ["oak"]), f"{s3}/a")
    wire.answer = lambda request, real: (
        request.headers.get("x-amz-request-payer") != "requester" and refusal(403, "AccessDenied")
    )
    with pytest.raises(crawlsift.IngestError, match="AWS_REQUEST_PAYER=requester"):
        crawlsift.ingest(tmp_path / "lake", source)
    if where == "variable":
        monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    elif where == "profile":
        keys = "aws_access_key_id = K\naws_secret_access_key = S"
        (tmp_path / "config").write_text(f"[profile payer]\nrequest_payer = requester\n{keys}")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    else:
        connections = {"payer": credentials.Credentials("K", "S", requester_pays=True)}
        monkeypatch.setattr(credentials, "_resolvers", [connections.get])
    named = source if where == "variable" else source.replace("//", "//payer@")
    assert crawlsift.ingest(tmp_path / "lake", named)["crawls"][0]["kept"] == 1
    assert "x-amz-request-payer" in wire.requests[-1].headers["Authorization"]  # it is signed


@pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
@pytest.mark.parametrize("ignores", [True, False])
def test_no_lake_is_made_on_a_store_without_conditional_writes(s3, tmp_path, wire, header, ignores):
    def without_it(request, real):
        had_it = request.environ.pop(f"HTTP_{header.upper().replace('-', '_')}", None)
        return had_it and not ignores and refusal(501, "NotImplemented")

    wire.answer = without_it
    for command in (["init", s3], ["ingest", s3, write_crawl(tmp_path / "a", ["oak"])]):
        ran = cli(*command)
        assert ran.code == 1 and header in ran.err
        assert not list(open_folder(s3).walk())


def test_an_existing_lake_on_a_store_without_if_match_goes_on(s3, wire):
    crawlsift.init(s3)
    wire.answer = lambda request, real: (
        "If-Match" in request.headers and refusal(501, "NotImplemented")
    )
    assert crawlsift.init(s3, settings={"seed": 5})["settings"]["seed"] == 5
