import pytest

from crawlsift.lake.lake import Lake
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context


@pytest.fixture
def in_many_tasks(tmp_path):
    def ingest(folders, settings, documents, array_bytes=None):
        run = Context(Lake.create(tmp_path / "cut", settings), partition_documents=documents)
        run.array_bytes = array_bytes or run.array_bytes
        bring_up_to_date(run, [Request(folder.name, str(folder)) for folder in folders])
        return tmp_path / "cut"

    return ingest
