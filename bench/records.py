"""Pairwise F1 of `dedupe --field` on labelled records, beside Splink configured by hand.

    python -m bench.records FOLDER [SET...]

FOLDER has records_febrl3.parquet, records_dblp_acm.parquet and records_historical_50k.parquet;
docs/benchmarks.md credits them. Each has `id`, `source`, the truth in `cluster`, and the
fields. crawlsift is given every field and no setting. Neither side sees `cluster`.
"""

import logging
import tempfile
import time
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

import crawlsift
from bench.workspace import argument_parser

PROBABILITY = 0.9


def common(column):
    return cl.ExactMatch(column).configure(term_frequency_adjustments=True)


def febrl():
    edits = ("date_of_birth", "soc_sec_id", "postcode")
    return dict(
        comparisons=[
            *map(cl.NameComparison, ("given_name", "surname")),
            *(cl.DamerauLevenshteinAtThresholds(column, [1, 2]) for column in edits),
            *map(cl.JaroWinklerAtThresholds, ("address_1", "suburb")),
            common("street_number"),
        ],
        blocks=[[column] for column in ("given_name", "surname", "address_1", *edits)],
        sure=[["soc_sec_id"], ["given_name", "surname", "date_of_birth"]],
        training=[["date_of_birth"], ["postcode"]],
    )


def dblp_acm():
    return dict(
        select=r"""* REPLACE (
            trim(regexp_replace(lower(title), '[^\pL\pN]+', ' ', 'g')) AS title,
            nullif(list_distinct([string_split(trim(name), ' ')[-1]
                FOR name IN string_split(lower(authors), ',') IF trim(name) <> '']), []) AS authors
        )""",
        comparisons=[
            cl.JaroWinklerAtThresholds("title", [0.95, 0.88, 0.8]),
            cl.ArrayIntersectAtSizes("authors", [3, 2, 1]),
            cl.ExactMatch("year"),
        ],
        blocks=[["substr(title,1,10)"], ["year"]],
        sure=[["title", "year"]],
        training=[["year"], ["title"]],
    )


def historical():
    """After Splink's own example for this set."""
    first, last, place = "first_name", "surname", "postcode_fake"
    return dict(
        comparisons=[
            cl.ForenameSurnameComparison(first, last),
            cl.DateOfBirthComparison("dob", input_is_string=True),
            cl.PostcodeComparison(place),
            *map(common, ("birth_place", "occupation")),
        ],
        blocks=[
            [f"substr({first},1,3)", f"substr({last},1,4)"],
            *([column, "dob"] for column in (first, last, "birth_place")),
            *([place, column] for column in (first, last)),
            *([f"substr({place},1,3)", column] for column in ("dob", first, last)),
            [f"substr({first},1,2)", f"substr({last},1,2)", "substr(dob,1,4)"],
        ],
        sure=[
            [first, last, "dob"],
            [f"substr({first},1,2)", last, f"substr({place},1,2)"],
            ["dob", place],
        ],
        recall=0.6,
        training=[[first, last], ["dob"]],
    )


SETS = {"febrl3": febrl, "dblp_acm": dblp_acm, "historical_50k": historical}


def by_splink(records, link, comparisons, blocks, sure, training, select="*", recall=0.8):
    """Each pair that it takes for a match, as row numbers. With `link`, only across sources."""
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    numbered = records.append_column("unique_id", [list(range(len(records)))])
    table, api = connection.from_arrow(numbered).select(select), DuckDBAPI(connection)
    sources = sorted(set(records["source"].to_pylist()))
    parts = [table.filter(f"source = '{source}'") for source in sources] if link else [table]
    settings = SettingsCreator(
        link_type="link_only" if link else "dedupe_only",
        comparisons=comparisons,
        blocking_rules_to_generate_predictions=[block_on(*rule) for rule in blocks],
    )
    sides = [api.register(part.to_arrow_table()) for part in parts]
    linker = Linker(sides, settings, log_level=logging.ERROR)
    sure = [block_on(*rule) for rule in sure]
    linker.training.estimate_probability_two_random_records_match(sure, recall=recall)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=1)
    for rule in training:
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*rule))
    found = linker.inference.predict(threshold_match_probability=0.5).as_pyarrow_table()
    names = ("unique_id_l", "unique_id_r", "match_probability")
    return list(zip(*(found[name].to_pylist() for name in names), strict=True))


def by_crawlsift(records, seed):
    """For each row, the row that is kept for it."""
    fields = [name for name in records.column_names if name not in ("id", "source")]
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(records, source := Path(folder, "records.parquet"))
        settings = {} if seed is None else {"seed": seed}
        out = Path(folder, "out")
        crawlsift.dedupe(
            source, output=out, fields=fields, rows="all", annotate=True, settings=settings
        )
        found = pq.read_table(out / source.name, columns=["id", "kept_id"]).to_pylist()
    return [row["kept_id"] or row["id"] for row in found]


def kept_for(count, matches):
    """Crawlsift's rule on another's pairs: each row goes to the earliest kept one it matches."""
    kept = list(range(count))
    for later, earlier in sorted((max(pair), min(pair)) for pair in matches):
        if kept[later] == later and kept[earlier] == earlier:
            kept[later] = earlier
    return kept


def pairs_within(groups):
    return sum(size * (size - 1) // 2 for size in Counter(groups).values())


def figures(right, said, truth):
    true = pairs_within(truth)
    return f"{2 * right / (said + true):.3f} | {right / said:.3f} | {right / true:.3f}"


def of_groups(groups, truth):
    return figures(pairs_within(zip(groups, truth, strict=True)), pairs_within(groups), truth)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--seed", type=int, action="append", help="Only crawlsift, with this seed.")
    given = parser.parse_args()
    print("| Set | Who | F1 | Precision | Recall | CPU-seconds |\n" + "| --- " * 6 + "|")
    for name in given.sets:
        records = pq.read_table(given.folder / f"records_{name}.parquet")
        truth, records = records["cluster"].to_pylist(), records.drop_columns("cluster")
        for seed in given.seed or [None]:
            started = time.process_time()
            found = of_groups(by_crawlsift(records, seed), truth)
            print(f"| {name} | crawlsift | {found} | {time.process_time() - started:.0f} |")
        is_linkable = len(records["source"].unique()) > 1
        for link in () if given.seed else (False, True)[: 1 + is_linkable]:
            started, who = time.process_time(), "Splink across sources" if link else "Splink"
            scored = by_splink(records, link, **SETS[name]())
            seconds = time.process_time() - started
            for least in (0.5, PROBABILITY):
                pairs = [(a, b) for a, b, probability in scored if probability >= least]
                found = figures(sum(truth[a] == truth[b] for a, b in pairs), len(pairs), truth)
                print(f"| {name} | {who}, pairs at {least} | {found} | {seconds:.0f} |")
            found = of_groups(kept_for(len(truth), pairs), truth)
            print(f"| {name} | {who}, groups at {PROBABILITY} | {found} | |", flush=True)


if __name__ == "__main__":
    main()
