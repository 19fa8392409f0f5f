import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shard_helpers import compressed, read, traced

from crawlsift.errors import CrawlError
from crawlsift.formats import rows, scanner

ROWS = [["id", "text", "n"], ["007", 'a, "b";\tc\nd', "1.50"], ["7", "NULL", ""]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.csv"


def written(table=ROWS, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(table)
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", written(lineterminator="\n")),
        ("a.csv", "\ufeff" + written(quoting=csv.QUOTE_ALL)),
        ("a.csv", written(delimiter=";")),
        ("a.csv", written(delimiter="|")),
        ("a.csv", "sep=;\r\n" + written(delimiter=";")),
        ("a.csv", written([[], ["", "", ""], ROWS[0], [], ROWS[1], ["", " ", ""], ROWS[2], []])),
        ("a.csv", written([ROWS[0], [*ROWS[1], ""], ROWS[2]]).rstrip()),
        ("a.csv", 'id, text, n\n007, "a, ""b"";\tc\nd", 1.50\n7, NULL, \n'),
        ("a.tsv", written(delimiter="\t")),
        ("a.csv.gz", compressed(written().encode(), "gzip")),
    ],
    ids=range(10),
)
def test_as_people_save_it(tmp_path, name, content):
    got = read(tmp_path / name, content)
    assert got.source.to_pylist() == [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
    assert (got.id, got.text) == (["007", "7"], [ROWS[1][1], "NULL"])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.text('a",;\t\r\n \\é', max_size=6), max_size=4), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, texts, separator):
    content = written([["text", "id"], *([text, "1"] for text in texts)], delimiter=separator)
    assert read(tmp_path_factory.getbasetemp() / "any.csv", content).text == texts


def test_tsv_without_quoting_keeps_its_quotes(tmp_path):
    texts = ['"Yes" she said', '"open', 'shut"', '"both"']
    content = "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)
    assert read(tmp_path / "a.tsv", content).text == texts


def test_a_very_large_field(path):
    text = "line\n" * 1_000_000
    assert read(path, written([["text"], [text], [""], ["b"]])).text == [text, "", "b"]


def test_odd_headers(path):
    got = read(path, ", Text ,a,a,a_1\n0,t,1,2,3\n")
    assert got.source.column_names == ["column0", " Text ", "a", "a_2", "a_1"]
    assert got.text == ["t"]
    with pytest.raises(CrawlError, match="more than one column is called 'text'"):
        read(path, "text,text\na,b\n")
    with pytest.raises(CrawlError, match="columns are: 'key', 'body'"):
        read(path, "key;body\n1;text\n")


def test_bad_rows_are_rejected_alone(path):
    got = read(path, b'id,text\n1,a,b\n2\n3,caf\xe9\n4,"a"b\n5,caf\xc3\xa9\n')
    assert got.text == [None, None, None, None, "café"]
    assert got.reason == [
        "line 2: the header has 2 fields, this row 3",
        "line 3: the header has 2 fields, this row 1",
        "invalid UTF-8 in text",
        "line 5: a quote is not closed properly",
        None,
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Pages of May\n\n" + written(), "line 3 looks like the header"),
        ("Pages of May;;\n" + written(delimiter=";"), "line 2 looks like the header"),
        (written().encode("utf-16"), "not UTF-8"),
        (written().encode("utf-16-le"), "not UTF-8"),
        ('id,text\n1,"open\n2,b\n3,c\n', "quote on line 2"),
        ('id,text\n1,"open\n' + "2,b\n" * 100, "line 2 runs past 200 bytes"),
    ],
    ids=range(6),
)
def test_an_ambiguous_file_is_refused_with_the_cause(path, content, cause, monkeypatch):
    monkeypatch.setattr(rows.SourceFile, "max_record_bytes", 200)
    with pytest.raises(CrawlError, match=cause):
        read(path, content)


@pytest.mark.parametrize("content", ["", "\ufeff\r\n", "id,text\n"])
def test_an_empty_file_has_no_rows(path, content):
    assert read(path, content).text == []


def tsv(*lines):
    return "id\ttext\n" + "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize("stray", range(4))
def test_quotes_that_happen_to_pair_up_merge_no_rows_of_a_tsv(tmp_path, stray):
    texts = ['"So he began', "the second row", 'and so it ended"']
    lines = [f"1\t{text}" for text in texts]
    lines.insert(stray, "2\ta stray\ttab")
    got = read(tmp_path / "a.tsv", tsv(*lines))
    assert got.text == [*texts[:stray], None, *texts[stray:]]
    assert got.reason[stray] == f"line {stray + 2}: the header has 2 fields, this row 3"


@pytest.mark.parametrize(
    ("lines", "texts"),
    [
        (['1\t"never closed', "2\tb", "3"], ['"never closed', "b", None]),
        (['1\t"Yes" she said', "2\tb\tc"], ['"Yes" she said', None]),
        (['1\t"Hello"', '2\ta 5" nail'], ['"Hello"', 'a 5" nail']),
        (['1\t"Hello"', "2\tb"], ["Hello", "b"]),
        (['1\t"two', 'lines"', "2\tb\tc"], ["two\nlines", None]),
        (['1\t"def f():', "\tx = 1", '\treturn x"'], ["def f():\n\tx = 1\n\treturn x"]),
        (['1\t"a ""b"""', '2\t"c\td"', '3\t"e"f'], ['a "b"', "c\td", None]),
        (['1\t"she said \\"yes\\""'], ['she said "yes"']),
    ],
    ids=range(8),
)
def test_whether_a_tsv_is_quoted(tmp_path, lines, texts):
    assert read(tmp_path / "a.tsv", tsv(*lines)).text == texts


def as_spark_writes(text):
    """Backslashes are doubled only within quotes."""
    if text and not set(text) & set('",\r\n'):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.text('an",\n\\é', max_size=6), max_size=4), st.integers(1, 9))
def test_sparks_csv_comes_back_wherever_a_block_ends(tmp_path_factory, texts, block):
    texts = [*texts, 'she said "yes"\ntwice']
    content = "id,text\n" + "".join(f"1,{as_spark_writes(text)}\n" for text in texts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanner, "BLOCK_BYTES", block)
        assert read(tmp_path_factory.getbasetemp() / "spark.csv", content).text == texts


def test_a_backslash_before_a_quote_is_no_escape_in_other_csv(path):
    texts = ["C:\\a, b\\", 'print("\\"")', "\\\\host, share"]
    content = written([["id", "text"], *(["1", text] for text in texts)]) + '2,"a"b\n'
    assert read(path, content).text == [*texts, None]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", written(ROWS[1:])),
        ("a.csv", "\ufeff\r\n" + written(ROWS[1:], delimiter=";")),
        ("a.csv", "sep=|\n" + written(ROWS[1:], delimiter="|")),
        ("a.csv", written(ROWS[1:], doublequote=False, escapechar="\\")),
        ("a.tsv", written(ROWS[1:], delimiter="\t")),
    ],
    ids=range(5),
)
def test_without_a_header(tmp_path, name, content):
    got = read(tmp_path / name, content, no_header=True, text_columns=("column1",))
    assert got.source.column_names == ["column0", "column1", "column2"]
    assert [list(row.values()) for row in got.source.to_pylist()] == ROWS[1:]


@pytest.mark.parametrize(
    ("name", "content", "column", "texts"),
    [
        ("a.tsv", 'Well, yes\n"No", he said\n', None, ["Well, yes", '"No", he said']),
        ("a.csv", 'a; b\nc\n"d, e"\n', None, ["a; b", "c", "d, e"]),
        ("a.csv", "1;Well, yes\n2;No, never\n", "column1", ["Well, yes", "No, never"]),
        ("a.csv", "1,a,stray\n2,b\n3,c\n", "column1", [None, "b", "c"]),
        ("a.csv", "x" * 1_100_000 + ",1\nb,2\n", "column0", ["x" * 1_100_000, "b"]),
    ],
    ids=range(5),
)
def test_without_a_header_the_first_rows_give_the_columns(tmp_path, name, content, column, texts):
    got = read(tmp_path / name, content, no_header=True, text_columns=(column,) if column else ())
    assert got.text == texts


def test_a_missing_header_is_named_as_a_cause(path):
    with pytest.raises(CrawlError, match="--no-header"):
        read(path, "1,some words\n")
    with pytest.raises(CrawlError, match=r"--text-column.*'column0', 'column1'"):
        read(path, "1,some words\n", no_header=True)


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        ("", "word ", "header, on line 1, runs past"),
        ("id,text\n1,", "word ", "line 2 runs past"),
        ("id,text\n1,😀", ",", "line 2 runs past"),
        ('id,text\n1,"', "word\n", "line 2 runs past"),
    ],
    ids=range(4),
)
def test_an_endless_row_is_refused_without_being_held(tmp_path, monkeypatch, start, filler, cause):
    monkeypatch.setattr(rows.SourceFile, "max_record_bytes", 2_000_000)
    content = compressed((start + filler * (40_000_000 // len(filler))).encode(), "lz4")
    with traced(tmp_path) as memory:
        with pytest.raises(CrawlError, match=cause):
            read(tmp_path / "a.csv.lz4", content)
        assert memory()[1] < 15_000_000


@pytest.mark.parametrize("header", ["id,n,text\n", ""])
def test_the_lines_of_sparks_texts_are_not_taken_for_rows(path, header):
    texts = ['"Yes"\n' + "one, two, three\n" * 5 + "four, five\n" * 9 + "end"] * 3
    content = header + "".join(f"1,2,{as_spark_writes(text)}\n" for text in texts)
    options = {} if header else {"no_header": True, "text_columns": ("column2",)}
    assert read(path, content, **options).text == texts
