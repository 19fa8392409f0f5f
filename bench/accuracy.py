"""Wrong drops and duplicates found, by the further measures on labelled data, with no tuning.

    python -m bench.accuracy FOLDER

FOLDER has a Parquet file for each set that docs/benchmarks.md credits, such as
records_febrl3.parquet and ocr_newspapers.parquet. Each has `id`, the truth in `cluster`, and the
fields or the text. Records have a `source` too. crawlsift never sees `cluster`.
"""

import tempfile
import warnings
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

import crawlsift
from bench.measure import print_table
from bench.records import of_groups
from bench.workspace import argument_parser

LINKED = ("records_dblp_acm", "records_abt_buy", "records_walmart_amazon")


def figures(table, sources, **options):
    clusters = dict(
        zip(map(str, table["id"].to_pylist()), table["cluster"].to_pylist(), strict=True)
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{n}.parquet") for n in range(len(sources))]
        for source, path in zip(sources, paths, strict=True):
            pq.write_table(source.drop_columns("cluster"), path)
        try:
            crawlsift.dedupe(paths, output=f"{folder}/out", lake=f"{folder}/lake", **options)
        except crawlsift.UsageError:
            return ["refused", "", "", ""]
        rows = crawlsift.sql(f"{folder}/lake", "SELECT id, kept_id FROM decisions")
    drops = [row for row in rows if row["kept_id"]]
    right = sum(clusters[row["id"]] == clusters[row["kept_id"]] for row in drops)
    groups, truth = [r["kept_id"] or r["id"] for r in rows], [clusters[r["id"]] for r in rows]
    wrong = f"{len(drops) - right} ({1 - right / len(drops):.1%})"
    found = f"{right / (len(truth) - len(set(truth))):.1%}"
    return [f"{len(drops):,}", wrong, found, of_groups(groups, truth).partition(" ")[0]]


def rows_of(path):
    table, name = pq.read_table(path), path.stem
    if "text" in table.column_names:
        clusters = table["cluster"].unique()
        for half, own in (("first half", clusters[::2]), ("second half", clusters[1::2])):
            some = table.filter(pc.is_in(table["cluster"], own))
            yield [f"{name}, {half}", *figures(some, [some], preset="noisy")]
        return
    fields = [each for each in table.column_names if each not in ("id", "source", "cluster")]
    yield [name, *figures(table, [table], fields=fields)]
    if name in LINKED:
        sources = [
            table.filter(pc.field("source") == each)
            for each in sorted({*table["source"].to_pylist()})
        ]
        yield [
            f"{name}, across",
            *figures(table, sources, fields=fields, settings={"scope": "across"}),
        ]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    paths = [*sorted(folder.glob("records_*.parquet")), *folder.glob("ocr_*.parquet")]
    rows = [row for path in paths for row in rows_of(path)]
    print_table(["Set", "Drops", "Wrong", "Duplicates found", "Pairwise F1"], rows)


if __name__ == "__main__":
    main()
