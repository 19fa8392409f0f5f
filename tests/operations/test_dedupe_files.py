"""`dedupe` gives a folder again without its duplicates, and changes nothing else about it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from lakes import cli, similar_texts, words, write_crawl

import crawlsift
from crawlsift.formats import rows as batching
from crawlsift.formats.frames import zstd
from crawlsift.pipeline.export import exporter, writing
from crawlsift.storage.opening import open_folder

PAGE, OTHER = words(100), words(100, 500)
NEAR = f"{PAGE} more"
CODECS = {
    "": (bytes, bytes),
    ".gz": (gzip.compress, gzip.decompress),
    ".zst": (zstd.compress, zstd.decompress),
    ".bz2": (bz2.compress, bz2.decompress),
    ".xz": (lzma.compress, lzma.decompress),
    ".lz4": (
        lambda data: pa.compress(data, "lz4", asbytes=True),
        lambda data: pa.CompressedInputStream(pa.BufferReader(data), "lz4").read(),
    ),
}
KEPT, DROPPED, LAYOUT, BLANK = "kept", "dropped", "in both", "in neither"


def spelled(name):
    """Files as people have them, each a list of its pieces and their outcomes."""

    def own(text):  # no file has a duplicate in another
        return text.replace("w", "".join(filter(str.isalpha, name))).encode()

    page, near, other = map(own, (PAGE, NEAR, OTHER))
    if "jsonl" in name:
        return [
            (KEPT, b'\xef\xbb\xbf{"id":"a", "text" : "%s","n":1}\r\n' % page),
            (BLANK, b" \t\r\n"),
            (DROPPED, b'{"text": "cut\n'),
            (BLANK, b"\n"),
            (DROPPED, b'{"id": "b", "text": "%s", "n": 0.50}\n' % near),
            (DROPPED, b"[1]\n"),
            (DROPPED, b"{}\n"),
            (DROPPED, b'{"text": "\xff"}\n'),
            (DROPPED, b'{"text": "%s"}\n' % (b"x" * 6000)),
            (KEPT, b'  {"text": "\\u00e9 %s", "n": NaN, "k": null} ' % other),
        ]
    if ".json" in name:
        return [
            (LAYOUT, b"[\n"),
            (KEPT, b'{\n "text": "%s",\n "n": 1\n}' % page),
            (DROPPED, b',\n{"text": "%s"}' % page),
            (DROPPED, b",\n7"),
            (KEPT, b',\n{"text": "%s", "n": 1.50}' % other),
            (LAYOUT, b"\n]\n"),
        ]
    if "tsv" in name:
        return [
            (LAYOUT, b"id\ttext\n"),
            (KEPT, b'a\t"so" it says %s\n' % page),
            (DROPPED, b'b\t"so" it says %s\n' % near),
        ]
    return [
        (LAYOUT, b'\xef\xbb\xbfsep=;\r\n"id";"Text"\r\n'),
        (KEPT, b'007;"%s ""so""\r\n;"\r\n' % page),
        (BLANK, b";\r\n"),
        (DROPPED, b"1;2;3\r\n"),
        (DROPPED, b'b;"%s";;\r\n' % near),
        (DROPPED, b"c;\xff\r\n"),
        (KEPT, b'"\xc3\xa9";%s\r\n' % other),
    ]


SPELLED = [*(f"in/a.jsonl{ending}" for ending in CODECS), "b.json.gz", "c.csv", "d.tsv.zst"]
TABLE = pa.table(
    {
        "content": pa.array([PAGE, NEAR, None, OTHER], pa.string_view()),
        "kind": pa.array(["x", "y", "x", "z"]).dictionary_encode(),
        "Score": pa.array([[1], [], None, [2, 3]], pa.list_(pa.int8())),
    },
    metadata={"by": "me"},
)


def write_spelled(path, pieces):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(CODECS.get(path.suffix, CODECS[""])[0](b"".join(p for _, p in pieces)))


def read(path):
    return CODECS.get(path.suffix, CODECS[""])[1](path.read_bytes())


def lines(path):
    return [json.loads(line) for line in read(path).splitlines()]


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def data_files(folder):
    return sorted(files(folder).keys() - {"_manifest.json", "README.md", ".huggingface.yaml"})


def own_table(letter):
    texts = [text and text.replace("w", letter) for text in TABLE["content"].to_pylist()]
    return TABLE.set_column(0, "content", pa.array(texts, pa.string_view()))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A source of every format, and what `dedupe` made of it in batches of a few rows."""
    root = tmp_path_factory.mktemp("mixed")
    for name in SPELLED:
        write_spelled(root / "source" / name, spelled(name))
    pq.write_table(own_table("p"), root / "source/e.snappy.parquet", compression="snappy")
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    for name, new in (("f.arrow", pa.ipc.new_stream), ("g.feather", pa.ipc.new_file)):
        with new(root / "source" / name, TABLE.schema, options=options) as out:
            out.write_table(own_table(name[0]), max_chunksize=2)
    (root / "source/h.jsonl").touch()
    (root / "source/i.csv").touch()
    before = files(root / "source")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "BATCH_ROWS", 3)
        arguments = "-o", root / "out", "--dropped", root / "dropped", "--lake", root / "lake"
        ran = cli(
            "dedupe", root / "source", *arguments, "--max-document-bytes", 5000, "--threads", 3
        )
    assert ran.code == 0 and files(root / "source") == before
    return root


@pytest.mark.parametrize("name", SPELLED)
def test_kept_rows_are_copied_byte_for_byte(mixed, name):
    wanted = b"".join(piece for outcome, piece in spelled(name) if outcome in (KEPT, LAYOUT))
    assert read(mixed / "out" / name) == wanted


def test_the_layout_is_the_sources(mixed):
    assert (
        data_files(mixed / "out") == data_files(mixed / "dropped") == data_files(mixed / "source")
    )


def test_tables_keep_their_schema_and_codec(mixed):
    parquet = pq.ParquetFile(mixed / "out/e.snappy.parquet")
    assert parquet.metadata.row_group(0).column(0).compression == "SNAPPY"
    assert parquet.schema_arrow.equals(
        pq.read_schema(mixed / "source/e.snappy.parquet"), check_metadata=True
    )
    tables = {
        "p": parquet.read(),
        "f": pa.ipc.open_stream(mixed / "out/f.arrow").read_all(),
        "g": pa.ipc.open_file(mixed / "out/g.feather").read_all(),
    }
    for letter, table in tables.items():
        assert table.to_pylist() == own_table(letter).to_pylist()[::3]
    assert b"\x28\xb5\x2f\xfd" in (mixed / "out/g.feather").read_bytes()  # a frame of zstd


def test_dropped_rows_are_sound_and_name_their_witness(mixed):
    rows = lines(mixed / "dropped/in/a.jsonl.zst")
    statuses = ["rejected", "near", "rejected", "empty", "rejected", "rejected"]
    assert [row["status"] for row in rows] == statuses
    assert [rows[at]["crawlsift_unparsed"] for at in (0, 2)] == ['{"text": "cut', "[1]"]
    near = [piece for outcome, piece in spelled("in/a.jsonl") if outcome == DROPPED][1]
    assert read(mixed / "dropped/in/a.jsonl").splitlines()[1].startswith(near[:-2])
    # A shard has a column Score, so that name is prefixed in all of them.
    witness = {"kept_crawl": "source", "kept_id": "a", "measure": "jaccard"}
    assert rows[1].items() >= (witness | {"copies": None, "crawlsift_score": 96 / 97}).items()

    items = json.loads(read(mixed / "dropped/b.json.gz"))
    assert [item["status"] for item in items] == ["exact", "rejected"]
    text = read(mixed / "dropped/c.csv").decode("utf-8-sig").removeprefix("sep=;\r\n")
    rows = list(csv.DictReader(io.StringIO(text, newline=""), delimiter=";"))
    assert [(row["id"], row["status"], row["kept_id"], len(row)) for row in rows] == [
        ("1;2;3", "rejected", "", 8),
        ("b", "near", "007", 8),
        ("c", "rejected", "", 8),
    ]
    table = pq.read_table(mixed / "dropped/e.snappy.parquet")
    assert table["kept_id"].to_pylist() == ["e.snappy.parquet#0", None]


def test_the_card_says_what_the_first_file_does_not(tmp_path):
    write_spelled(tmp_path / "in/c.csv", spelled("c.csv"))
    crawlsift.dedupe(tmp_path / "in", output=tmp_path / "out", rows="all", annotate=True)
    card = yaml.safe_load((tmp_path / "out/README.md").read_text().split("---")[1])
    assert (card["configs"][0]["sep"], card["configs"][0]["skiprows"]) == (";", 1)
    types = {feature["name"]: feature["dtype"] for feature in card["dataset_info"][0]["features"]}
    assert list(types)[:3] == ["id", "Text", "status"]
    assert (types["kept_id"], types["score"], types["copies"]) == ("string", "float64", "int64")


def test_every_row_with_nothing_added_is_the_source_less_its_blank_lines(mixed, tmp_path):
    settings = {"max_document_bytes": 5000}
    crawlsift.dedupe(mixed / "source", output=tmp_path, rows="all", settings=settings)
    for name in SPELLED:
        assert read(tmp_path / name) == b"".join(
            p for outcome, p in spelled(name) if outcome != BLANK
        )


def test_an_export_in_the_same_formats_holds_the_same_values(mixed, tmp_path):
    crawlsift.export(mixed / "lake", tmp_path, format="same")
    assert data_files(tmp_path / "source") == data_files(mixed / "source")
    first, second = lines(tmp_path / "source/in/a.jsonl.xz")
    assert (first["id"], first["n"], second["text"][0]) == ("a", 1, "é")
    rows = list(csv.reader(io.StringIO(read(tmp_path / "source/c.csv").decode(), newline="")))
    assert [row[0] for row in rows] == ["id", "007", "é"] and rows[1][1].endswith('"so"\r\n;')
    table = pa.ipc.open_file(tmp_path / "source/g.feather").read_all()
    assert table.to_pylist() == own_table("g").to_pylist()[::3]


def test_other_compression_and_fewer_columns(mixed, tmp_path):
    options = "--compression", "zst", "--column", "TEXT", "--column", "id", "--column", "kind"
    assert cli("dedupe", mixed / "source", "-o", tmp_path, *options).code == 0
    assert {"b.json.zst", "c.csv.zst", "e.parquet", "f.arrow"} < {*data_files(tmp_path)}
    assert [list(row) for row in lines(tmp_path / "in/a.jsonl.zst")][:1] == [["text", "id"]]
    assert read(tmp_path / "c.csv.zst").splitlines()[1] == b"Text;id"
    assert pq.read_table(tmp_path / "e.parquet").to_pydict() == {"kind": ["x", "z"]}


def test_sources_rank_as_given_and_decide_as_a_lake_does(tmp_path):
    texts = similar_texts(5, 120)
    sources = [
        write_crawl(tmp_path / place, texts[at::3], 2, id=[f"{at}-{n}" for n in range(40)])
        for at, place in enumerate(["z/data", "[a]*", "b/data"])
    ]
    out = tmp_path / "out"
    result = crawlsift.dedupe(sources, output=out, rows="all", annotate=True)
    assert [crawl["crawl"] for crawl in result["crawls"]] == ["z-data", "[a]*", "b-data"]

    for at, source in enumerate(sources):
        crawlsift.ingest(tmp_path / "lake", source, name=str(at))
    query = """SELECT d.id, status, copies, kept_id, jaccard AS score
               FROM decisions d LEFT JOIN clusters USING (crawl, file, row) ORDER BY d.id"""
    wanted = crawlsift.sql(tmp_path / "lake", query)
    assert pq.read_table(out, columns=list(wanted[0])).sort_by("id").to_pylist() == wanted
    assert max(row["copies"] or 0 for row in wanted) > 2


def test_cuts_change_only_the_text_of_the_rows_that_have_them(tmp_path):
    menu, source = words(40, 9000), tmp_path / "source"
    source.mkdir()
    first = b'{"n": 1, "text": "%s\\n%s"}\n' % (PAGE.encode(), menu.encode())
    second = b'{"n": 1.50, "text": "%s\\n%s"}\n' % (menu.encode(), OTHER.encode())
    (source / "a.jsonl").write_bytes(first + second + b'{"n": 2, "text": "%s"}\n' % menu.encode())
    (source / "b.csv").write_text(f'id;text\n"1";"{menu}\n{words(30, 700)}"\n"2";"more"\n')
    result = crawlsift.dedupe(source, output=tmp_path / "out", settings={"trim": "lines"})
    left = [f"{PAGE}\n{menu}", OTHER, words(30, 700), "more"]
    assert result["crawls"][0]["exported_bytes"] == sum(map(len, left))
    assert read(tmp_path / "out/a.jsonl") == first + b'{"n":1.50,"text":"%s"}\n' % OTHER.encode()
    assert read(tmp_path / "out/b.csv") == f'id;text\n1;{words(30, 700)}\n"2";"more"\n'.encode()


def test_text_files_stay_files(tmp_path):
    tree = {"a/x.py": f"\ufeff{PAGE}\r\n", "a/y.py": NEAR, "README.md": OTHER, "z.bin": "\0"}
    for name, text in tree.items():
        write_spelled(tmp_path / "tree" / name, [(KEPT, text.encode())])
    write_spelled(tmp_path / "tree/b.txt.gz", [(KEPT, b"oak")])
    options = "--format", "text", "--dropped", tmp_path / "dropped", "--lake", tmp_path / "lake"
    assert cli("dedupe", tmp_path / "tree", "-o", tmp_path / "out", *options).code == 0

    written, kept = files(tmp_path / "out"), ["README.md", "a/x.py", "b.txt.gz"]
    assert written.pop("_manifest.json")
    assert written == {name: files(tmp_path / "tree")[name] for name in kept}
    dropped = pq.read_table(tmp_path / "dropped", columns=["id", "kept_id"]).to_pydict()
    assert dropped == {"id": ["a/y.py", "z.bin"], "kept_id": ["a/x.py", None]}
    crawlsift.export(tmp_path / "lake", tmp_path / "again", format="same")
    texts = [read(tmp_path / "again/tree" / name).decode() for name in kept]
    assert texts == [OTHER, f"{PAGE}\r\n", "oak"]


def test_json_becomes_parquet_of_one_schema(tmp_path):
    write_spelled(tmp_path / "in/a.jsonl.gz", [(KEPT, b'{"text": "oak", "n": 1}\n' * 2)])
    write_spelled(tmp_path / "in/b.jsonl", [(KEPT, b'{"text": "elm", "n": 0.5}\n')])
    crawlsift.dedupe(tmp_path / "in", output=tmp_path / "out", format="parquet")
    assert pq.read_table(tmp_path / "out").to_pydict() == {"text": ["oak", "elm"], "n": [1, 0.5]}


@pytest.fixture
def source(tmp_path):
    write_spelled(tmp_path / "source/a.jsonl", [(KEPT, b'{"text": "oak"}\n' * 2)])
    write_spelled(tmp_path / "source/b.jsonl", [(KEPT, b'{"text": "elm"}\n{"text": "ash"}\n')])
    return tmp_path / "source"


@pytest.mark.parametrize("when", ["before it is read", "while it is read"])
def test_a_source_that_changes_is_an_error_and_leaves_no_data(tmp_path, source, when, monkeypatch):
    def swapping(step):
        def swapped(*arguments):
            path, status = source / "b.jsonl", (source / "b.jsonl").stat()
            path.write_bytes(b'{"text": "ash"}\n{"text": "oak"}\n')
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            return step(*arguments)

        return swapped

    hook = (exporter, "Sources") if when == "before it is read" else (writing, "bounded")
    with monkeypatch.context() as patch:
        patch.setattr(*hook, swapping(getattr(*hook)))
        ran = cli("dedupe", source, "-o", tmp_path / "out", "--threads", 1)
    assert ran.code == 1 and "b.jsonl changed during the run" in ran.err
    assert files(tmp_path / "out").keys() == {"_unfinished.json", "README.md"}
    assert b"a.jsonl" not in files(tmp_path / "out")["README.md"]

    crawlsift.dedupe(source, output=tmp_path / "out")
    assert lines(tmp_path / "out/b.jsonl") == [{"text": "ash"}]


def test_a_source_that_is_emptied_has_changed_too(tmp_path, source, monkeypatch):
    def emptied(run, sources=exporter.Sources):
        for path in source.iterdir():
            path.unlink()
        return sources(run)

    monkeypatch.setattr(exporter, "Sources", emptied)
    ran = cli("dedupe", source, "-o", tmp_path / "out")
    assert ran.code == 1 and f"{source} changed during the run" in ran.err


def test_a_second_run_renews_its_own_folder_and_no_other(tmp_path, source):
    out = tmp_path / "out"
    ran = cli("dedupe", source, "-o", out)
    assert "In:      4 documents, 12 B of text, in 2 files of 64 B\n" in ran.out
    assert "Out:     3 documents, 9 B of text, in 2 files of 48 B" in ran.out
    (source / "a.jsonl").unlink()
    result = crawlsift.dedupe(source, output=out)
    assert (result["written"], result["unchanged"], result["deleted"]) == (0, 1, 1)

    before = files(out)
    write_spelled(tmp_path / "other/source/b.jsonl", [(KEPT, b'{"text": "fir"}\n')])
    ran = cli("dedupe", tmp_path / "other/source", "-o", out)
    assert (ran.code, files(out)) == (1, before) and "other sources" in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("source -o source", "is also"),
        ("source -o source/clean", "lies inside"),
        ("source/a.jsonl -o source", "lies inside"),
        ("source source/a.jsonl -o out", "lies inside"),
        ("source -o out --dropped out/dropped", "lies inside"),
        ("source -o out --lake source/lake", "lies inside"),
        ("source -o mine", "mine/b.jsonl was not written by"),
        ("source -o mine/b.jsonl", "is a file"),
        ("source -o lake", "is a lake"),
        ("source/a.jsonl -o clean.jsonl", "would be a folder"),
        ("nothing -o out", "no folder or file"),
        ("source -o out --column txet", "No shard has a column 'txet'"),
        ("source -o out --compression snappy", "jsonl cannot be compressed with snappy"),
        ("source -o out --format csv", "parquet, jsonl or same"),
        ("source -o out --rows all --dropped gone", "leave out --rows"),
        ("source -o out --text-column body", "no column 'body'"),
    ],
)
def test_a_slip_is_named_and_writes_nothing(tmp_path, source, arguments, message, monkeypatch):
    write_spelled(tmp_path / "mine/b.jsonl", [(KEPT, b"mine")])
    crawlsift.init(tmp_path / "lake")
    monkeypatch.chdir(tmp_path)
    before = files(tmp_path)
    ran = cli("dedupe", *arguments.split())
    assert ran.code and message in ran.err and files(tmp_path) == before


def test_a_table_gives_its_live_rows_and_an_archive_parquet(tmp_path):
    from deltalake import DeltaTable, write_deltalake

    rows = {"text": ["oak", "elm", "oak", "fir"], "lang": ["en", "en", "de", "de"]}
    write_deltalake(tmp_path / "table", pa.table(rows), partition_by="lang")
    DeltaTable(tmp_path / "table").delete("text = 'fir'")
    crawlsift.dedupe(tmp_path / "table", output=tmp_path / "live")
    live = pq.read_table(tmp_path / "live").to_pydict()
    assert live == {"text": ["oak", "elm"], "lang": ["de", "en"]}

    record = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 3\r\n\r\n%s\r\n\r\n"
    archive = [(KEPT, record % text) for text in (b"oak", b"oak", b"elm")]
    write_spelled(tmp_path / "a.warc.wet.gz", archive)
    crawlsift.dedupe(tmp_path / "a.warc.wet.gz", output=tmp_path / "pages")
    assert pq.read_table(tmp_path / "pages/a.parquet")["text"].to_pylist() == ["oak", "elm"]


def test_from_one_bucket_folder_to_another(s3):
    bucket = open_folder(s3)
    bucket.write("in/a.jsonl.gz", gzip.compress(b'{"text": "oak"}\n' * 2))
    crawlsift.dedupe(f"{s3}/in", output=f"{s3}/out")
    assert gzip.decompress(bucket.read("out/a.jsonl.gz")) == b'{"text": "oak"}\n'
    assert sorted(bucket.names("out")) == ["README.md", "_manifest.json", "a.jsonl.gz"]


def test_a_forgotten_row_is_not_copied_from_its_source(tmp_path, source):
    places = {name: tmp_path / name for name in ("output", "dropped", "lake")}
    crawlsift.dedupe(source, **places)
    assert cli("forget", tmp_path / "lake", "--id", "b.jsonl#1").code == 0
    crawlsift.dedupe(source, **places)
    written = [*files(tmp_path / "output").values(), *files(tmp_path / "dropped").values()]
    assert [b'"elm"' in b"".join(written), b'"ash"' in b"".join(written)] == [True, False]
