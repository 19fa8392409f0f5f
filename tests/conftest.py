import gc

import buckets
import pytest
from guarded import NO_GRACE, copy, write_crawls
from months import ingest_months

import crawlsift

# Each choice of measures compiles its own walk.
COMPILING = {"containment", "contained", "fuzzy", "embedding", "embedding_models", "by_cosine"}
COMPILING |= {"record", "record_siblings", "splink_models", "learn", "duplicate_key", "across"}
COMPILING |= {"search", "review"}
# These build many lakes. The quick suite keeps short random histories, with all features on.
LONG = {"released_lakes", "against_brute_force", "carry", "forget_everywhere", "text_store"}
LONG |= {"published", "datasets", "overlap"}


def pytest_itemcollected(item):
    name = item.path.stem.removeprefix("test_")
    if "s3_endpoint" in item.fixturenames or name in COMPILING | LONG:
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Or each full collection of garbage would go through all of Airflow, numba and pandas."""
    gc.freeze()


def pytest_sessionfinish():
    gc.freeze()


@pytest.fixture(scope="session")
def s3_endpoint():
    with buckets.server() as endpoint:
        yield endpoint


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """The URL of a new, empty bucket, which this process and its children can reach."""
    buckets.point_at(s3_endpoint, monkeypatch)
    return buckets.new_bucket(s3_endpoint)


@pytest.fixture(scope="session")
def tapped_server():
    wire = buckets.Wire()
    with buckets.server(wire) as endpoint:
        yield wire, endpoint


@pytest.fixture
def wire(s3, tapped_server, monkeypatch):
    wire, endpoint = tapped_server
    wire.__init__()
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    return wire


@pytest.fixture
def narrow_reads(monkeypatch):
    """Small files take several requests, as large ones do."""
    monkeypatch.setattr("crawlsift.storage.s3.file._TAIL", 500)
    for name, size in {"_NARROWEST": 1000, "_WIDEST": 4000}.items():
        monkeypatch.setattr(f"crawlsift.storage.ranged_file.{name}", size)


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A lake of the crawls a and b, and beside it their sources. Not to be changed."""
    folder = tmp_path_factory.mktemp("original")
    crawlsift.ingest(folder / "lake", write_crawls(folder), settings=NO_GRACE)
    return folder


@pytest.fixture
def lake(original, tmp_path):
    return copy(original / "lake", tmp_path / "lake")


@pytest.fixture
def sources_gone(original):
    for name in "ab":
        (original / name).rename(original / f"{name}.away")
    yield
    for name in "ab":
        (original / f"{name}.away").rename(original / name)


@pytest.fixture(scope="session")
def months(tmp_path_factory):
    """For tests that change nothing."""
    return ingest_months(tmp_path_factory.mktemp("months"))


@pytest.fixture
def server(tmp_path, monkeypatch):
    from publishing import serving

    with serving(tmp_path / "served", monkeypatch) as started:
        yield started


@pytest.fixture
def in_many_tasks(tmp_path):
    from crawlsift.lake.lake import Lake
    from crawlsift.pipeline.ingest.plan import Request
    from crawlsift.pipeline.update import bring_up_to_date
    from crawlsift.runner.context import Context

    def ingest(folders, settings, documents, array_bytes=None):
        run = Context(Lake.create(tmp_path / "cut", settings), partition_documents=documents)
        run.array_bytes = array_bytes or run.array_bytes
        bring_up_to_date(run, [Request(folder.name, str(folder)) for folder in folders])
        return tmp_path / "cut"

    return ingest
