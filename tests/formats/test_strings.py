"""Invalid UTF-8 is known by where it lies, not by the words of pyarrow's error."""

import numpy as np
import pyarrow as pa
import pytest

from crawlsift.formats.strings import fix, is_valid

BROKEN = pa.array([b"oak", b"\xff"]).view(pa.string())
# Arrow finds error with a date that is no whole day, but nothing of ours minds.
ODD_DATES = pa.array(np.array([1, 2])).view(pa.date64())


def nested(texts):
    pair = pa.StructArray.from_arrays([ODD_DATES, texts], ["date", "text"])
    return [pair, pa.ListArray.from_arrays([0, 1, 2], pair)]


@pytest.mark.parametrize("values", nested(BROKEN), ids=["struct", "list"])
def test_another_error_before_it_does_not_hide_it(values):
    assert not is_valid(values)
    fixed, rows = fix(values)
    assert rows == [1] and is_valid(fixed)


def test_another_error_alone_is_passed_over():
    with pytest.raises(pa.ArrowInvalid):
        ODD_DATES.validate(full=True)
    assert all(map(is_valid, [ODD_DATES, *nested(pa.array(["oak", "elm"]))]))


def test_any_error_of_a_string_counts():
    backwards = pa.py_buffer(np.array([0, 5, 3], np.int32))
    assert not is_valid(
        pa.Array.from_buffers(pa.string(), 2, [None, backwards, pa.py_buffer(b"a" * 5)])
    )
