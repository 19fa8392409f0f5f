"""Each receiver gets what was sent to it, in the order of the senders."""

import numpy as np
import pyarrow as pa
import pytest

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Record
from crawlsift.lake.workspace import Workspace
from crawlsift.runner.shuffle import RecordShuffle, TableShuffle, records_of

KIND = np.dtype([("sender", "u1"), ("number", "<i8")])


@pytest.mark.parametrize(("receivers", "is_remote"), [(1, False), (300, False), (3, True)])
def test_records_and_tables_arrive_whole(tmp_path, request, receivers, is_remote, monkeypatch):
    monkeypatch.setattr("crawlsift.runner.shuffle._BYTES_AT_ONCE", 40)
    lake = Lake.create(f"{request.getfixturevalue('s3')}/lake" if is_remote else tmp_path / "lake")
    work, chance = Workspace.start(lake, Record()), np.random.default_rng(0)
    schema = pa.schema({"text": pa.string()})
    records, tables = RecordShuffle("r", KIND), TableShuffle("t", schema)
    dealt = [chance.integers(0, receivers, count) for count in (50, 0, 2)]
    for sender, to in enumerate(dealt):
        own = records_of(KIND, len(to), sender=sender, number=np.arange(len(to)))
        records.write(work, sender, own, to, receivers)
        with records.of("parts").writing(work, sender, receivers) as write:
            for part in np.array_split(np.arange(len(to)), 3):
                write(own[part], to[part])
        texts = [f"{sender} {number}" for number in range(len(to))]
        tables.write(work, sender, pa.table([texts], schema=schema), to, receivers)

    for receiver in range(receivers):
        sent = [(s, n) for s, to in enumerate(dealt) for n in range(len(to)) if to[n] == receiver]
        found, bounds = records.read_by_sender(work, receiver, range(3))
        assert found.tolist() == sent
        streamed = records.of("parts").stream(work, range(receiver, receiver + 1), range(3))
        assert np.concatenate(list(streamed)).tolist() == sent
        assert np.diff(bounds).tolist() == [(to == receiver).sum() for to in dealt]
        texts = tables.read(work, receiver, range(3))["text"].to_pylist()
        assert texts == [f"{sender} {number}" for sender, number in sent]
