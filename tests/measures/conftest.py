import pytest

from crawlsift.engine.run import Run
from crawlsift.lake.lake import Lake
from crawlsift.stages.ingest.plan import Request
from crawlsift.stages.pipeline import bring_up_to_date


@pytest.fixture
def in_many_tasks(tmp_path):
    def ingest(folders, settings, documents, array_bytes=None):
        run = Run(Lake.create(tmp_path / "cut", settings), partition_documents=documents)
        run.array_bytes = array_bytes or run.array_bytes
        bring_up_to_date(run, [Request(folder.name, str(folder)) for folder in folders])
        return tmp_path / "cut"

    return ingest
