"""The preset `noisy` beside other settings: noisy copies found, and different pages merged.

    python -m bench.fuzzy [--corpus CRAWLS] [--pages 300]

The pages are a seeded sample of each site of the corpus's first crawl. No two of a site have the
same last part in their URLs, so they count as different pages of one template. Each has a copy at
each rate of noise, in which that share of the characters, spaces too, is replaced by a letter, lost
or followed by one. A copy is found if it is dropped for its page or for that page's witness.
"""

import random
import shutil
import string
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench import product
from bench.measure import pin_cores, print_table
from bench.run import default_corpus
from bench.workspace import argument_parser, scratch

RATES = (0.02, 0.05, 0.1)
SETTINGS = {
    "`plain`": [],
    "5 characters, 0.6": ["--set=token_level=char", "--set=threshold=0.6"],
    "`fuzzy = 0.8`": ["--set=fuzzy=0.8"],
    "`noisy`": ["--preset=noisy"],
}


def noisy(text: str, rate: float, chance: random.Random) -> str:
    characters = list(text)
    for at in chance.sample(range(len(text)), round(rate * len(text))):
        letter = chance.choice(string.ascii_lowercase.replace(text[at].lower(), ""))
        characters[at] = chance.choice([letter, "", text[at] + letter])
    return "".join(characters)


def site_of(url: str) -> str:
    return url.split("/")[2]


def different_pages(crawl: Path, count: int) -> list[dict[str, str]]:
    rows = pq.read_table(crawl, columns=["url", "text"]).to_pylist()
    random.Random(0).shuffle(rows)
    named = {(site_of(row["url"]), row["url"].rpartition("/")[2]): row for row in rows}
    taken, pages = Counter(), []
    for (site, _), row in named.items():
        if row["text"].strip() and taken[site] < count:
            taken[site] += 1
            pages.append(row)
    return pages


def write_crawls(folder: Path, pages: list[dict[str, str]]) -> None:
    pq.write_table(pa.Table.from_pylist(pages), folder / "a.parquet")
    for rate in RATES:
        chance = random.Random(rate)
        copies = [page | {"text": noisy(page["text"], rate, chance)} for page in pages]
        pq.write_table(pa.Table.from_pylist(copies), folder / f"b{rate}.parquet")


def outcome(folder: Path, rate: float, options: list[str]) -> tuple[Counter, float, float]:
    """The pages merged on each site, the share of copies found, and the CPU seconds."""
    shutil.rmtree(folder / "lake", ignore_errors=True)
    sources = folder / "a.parquet", folder / f"b{rate}.parquet"
    cost, _ = product.ingest(folder / "lake", *sources, *options)
    rows = product.query(folder / "lake", "SELECT url, kept_url FROM decisions ORDER BY crawl, row")
    pages, copies = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    found = sum(
        copy["kept_url"] == (page["kept_url"] or page["url"])
        for page, copy in zip(pages, copies, strict=True)
    )
    return Counter(site_of(p["url"]) for p in pages if p["kept_url"]), found / len(pages), cost.cpu


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--corpus", type=Path, metavar="CRAWLS", help="a folder of crawls")
    parser.add_argument("--pages", type=int, default=300, help="of each site, at most")
    args = parser.parse_args()
    crawls = (args.corpus or default_corpus()).iterdir()
    pages = different_pages(min(filter(Path.is_dir, crawls)), args.pages)
    sites, rows, by_site = Counter(site_of(page["url"]) for page in pages), [], {}
    pin_cores()
    with scratch() as folder:
        write_crawls(folder, pages)
        for label, options in SETTINGS.items():
            merged, found, seconds = zip(*(outcome(folder, r, options) for r in RATES), strict=True)
            shares = (f"{share:.1%}" for share in (merged[0].total() / len(pages), *found))
            rows.append([label, *shares, f"{seconds[1]:.1f}"])
            by_site[label] = merged[0]
    header = ["Settings", "Merged", *(f"Found at {rate:.0%}" for rate in RATES), "CPU s at 5%"]
    print_table(header, rows)
    print_table(
        ["Merged, by site", "Pages", *by_site],
        [[site, n, *(each[site] for each in by_site.values())] for site, n in sites.most_common()],
    )


if __name__ == "__main__":
    main()
