"""Making crawls, running the CLI and reading decisions, for all tests."""

import random
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

import crawlsift
from crawlsift.cli.main import main


def words(count, start=0):
    """Consecutive words of an endless list of different ones."""
    return " ".join(f"w{n}" for n in range(start, start + count))


def write_crawl(folder, texts, shards=1, **columns):
    """Parquet shards with ids `<folder name>-<n>`, URLs and `texts`; `columns` add or replace."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("part-*.parquet"):
        old.unlink()
    numbers = range(len(texts))
    table = pa.table(
        {
            "id": pa.array([f"{folder.name}-{n}" for n in numbers], pa.string()),
            "url": pa.array([f"https://site{n % 3}.example/{n}" for n in numbers], pa.string()),
            "text": pa.array(texts, pa.string()),
        }
        | columns
    )
    for shard in range(shards):
        first, last = (len(table) * n // shards for n in (shard, shard + 1))
        pq.write_table(table.slice(first, last - first), folder / f"part-{shard:04d}.parquet")
    return folder


def similar_texts(seed, count, families=8):
    """Families of texts at all distances from each other, with copies and blanks among them."""
    chance = random.Random(seed)
    texts = []
    for _ in range(count):
        kind = chance.random()
        if kind < 0.04:
            texts.append(chance.choice([None, "", " \n"]))
        elif kind < 0.15 and texts:
            texts.append(chance.choice(texts))
        else:
            start = 1000 * chance.randrange(families) + chance.randrange(40)
            texts.append(words(chance.randrange(96, 112), start))
    return texts


def templated_texts(seed, count, families=8):
    """Those texts as pages, most under one of two long menus, and some with nothing else."""
    chance = random.Random(seed)
    menus = [
        "\n".join(words(30, 90_000 + 1000 * menu + 30 * n) for n in range(8)) for menu in (0, 1)
    ]
    menu, pages = menus[seed % 2], []
    for text in similar_texts(seed, count, families):
        kind = chance.random()
        if kind < 0.08:  # the same bytes in every crawl, whichever menu is boilerplate there
            pages.append(f"{menus[0]}\n{words(100, chance.randrange(3))}")
        elif kind < 0.15 or text is None:
            pages.append(text)
        else:
            pages.append(f"{menu}\n{text}\n\n Page {chance.randrange(2)} ")
    return pages


def hosts_of(texts):
    """As `write_crawl` gives them."""
    return [n % 3 for n in range(len(texts))]


def perform(run, kind, work, first, last):
    """The tasks of the stages from one name to another, as a DAG would run them."""
    names = [stage.name for stage in kind.stages]
    for stage in kind.stages[names.index(first) : names.index(last) + 1]:
        for number in range(len(stage.tasks(work))):
            kind.perform(run, work, stage, number)


def through_signing(run, work):
    from crawlsift.pipeline.ingest.stages import INGEST

    perform(run, INGEST, work, "normalize", "sign")


def sketch(run, work):
    from crawlsift.pipeline.ingest.stages import INGEST

    perform(run, INGEST, work, "plan_sketches", "sketch_keys")


def decisions(lake):
    """Every row of the view `decisions`, in order."""
    return crawlsift.sql(lake, "FROM decisions ORDER BY crawl, file, row")


def outcomes(lake):
    """Each id's status and witness."""
    return {row["id"]: (row["status"], row["kept_id"]) for row in decisions(lake)}


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def cli(*arguments):
    """Run the command line in this process. Any error that would show a traceback is raised."""
    out, err, code = StringIO(), StringIO(), 0
    argv = ["crawlsift", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            code = exit.code or 0
    return Ran(code, out.getvalue(), err.getvalue())
