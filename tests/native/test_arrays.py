import pyarrow as pa
import pytest

from crawlsift.native.arrays import bytes_of, end_to_end


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()])
@pytest.mark.parametrize("part", [slice(None), slice(1, 4), slice(2, 2), slice(5, 5)])
def test_the_bytes_of_a_slice_are_its_own(kind, part):
    texts = ["oak", "", "élm", None, "ash"]
    values, wanted = pa.array(texts).cast(kind)[part], [(t or "").encode() for t in texts[part]]
    data, bounds = bytes_of(values)
    assert [data[bounds[n] : bounds[n + 1]].tobytes() for n in range(len(values))] == wanted
    assert end_to_end(values) == b"".join(wanted)
