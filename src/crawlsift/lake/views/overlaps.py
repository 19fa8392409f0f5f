"""The views of how crawls overlap."""

from crawlsift.lake.sketches import KEYS, sketch_files
from crawlsift.lake.sql import for_each_file, literal
from crawlsift.lake.views.view import CRAWL, KEY, Column, Shown, View, count, interval, scan, text

ORDER = {"overlap": ("key", "crawl_a", "crawl_b"), "novelty": ("key", "crawl")}


def _stored(shown: Shown, view: str) -> str | None:
    paths = [file.path for file in shown.published.summaries.files_of(view)]
    return f"FROM {scan(paths)} ORDER BY {', '.join(ORDER[view])}" if paths else None


OVERLAP = View(
    "overlap",
    "What each pair of crawls shares, in both orders, from sketches.",
    KEY
    | {
        "crawl_a": text("One crawl."),
        "crawl_b": text("Another."),
        "size_a": count("The distinct keys in crawl_a, exactly."),
        "size_b": count("The distinct keys in crawl_b, exactly."),
        "union_size": count("The keys in either."),
        **interval("union_", "union_size"),
        "intersection_size": count("The keys in both."),
        **interval("", "intersection_size"),
        "jaccard": Column("DOUBLE", "intersection_size over union_size."),
    },
    lambda shown: _stored(shown, "overlap"),
)


NOVELTY = View(
    "novelty",
    "What each crawl adds to all those before it by name, from sketches.",
    KEY
    | CRAWL
    | {
        "size": count("Its distinct keys, exactly."),
        "new_size": count("Those in no earlier crawl that has this key."),
        **interval("", "new_size"),
        "running_union": count("The keys in this crawl or an earlier one."),
        **interval("running_", "running_union"),
    },
    lambda shown: _stored(shown, "novelty"),
)


def _sketches(shown: Shown) -> str:
    return "\nUNION ALL\n".join(
        f"SELECT {literal(key)} AS key, {for_each_file(list(stored))} AS crawl, "
        f"count AS distinct_keys, bottom_k\nFROM {scan(file.path for file in stored.values())}"
        for key in KEYS
        if (stored := sketch_files(shown.published, key))
    )


SKETCHES = View(
    "sketches",
    "The sample of each crawl's keys that the macros read.",
    KEY
    | CRAWL
    | {
        "distinct_keys": count("Its distinct keys, exactly."),
        "bottom_k": Column("UBIGINT[]", "Their sketch_size smallest hashes, ascending."),
    },
    _sketches,
)
