"""Lakes for the web pages, and checks of the figures in a page against the views."""

import math
from collections import Counter

import pyarrow as pa
from lakes import decisions, similar_texts, words, write_crawl
from selectolax.lexbor import LexborHTMLParser

import crawlsift

# Whatever element, attribute or address one of these might become is marked `planted`.
MARKUP = (
    "\"'></textarea></title></style></svg><script>document.title='planted'</script>"
    "<img class=planted src=planted onerror=alert(1)><a class=planted href=planted>{{ 7*7 }}&lt;"
)
MARKUP_NAME = "\"'><img class=planted src=planted>&by=url#`{{ 7*7 }}"
NOT_WEB_URLS = ["javascript:alert('planted')", " JavaScript:planted//https://x", "data:,planted"]


def usual_lake(folder):
    """Three crawls with every status, and sketches so small that their figures are estimates."""
    crawls = [
        write_crawl(folder / f"2026-0{n}", [*similar_texts(n, 150), words(2000)], shards=2)
        for n in (1, 2, 3)
    ]
    settings = {"sketch_size": 32, "max_document_bytes": 5000}
    crawlsift.ingest(folder / "lake", crawls, settings=settings)
    return folder / "lake"


def markup_lake(folder):
    """Markup in every text, id and URL, and in the names of the lake, a crawl and a file."""
    texts = [f"{MARKUP} {words(200, start)} {MARKUP}" for start in (0, 3, 6, 0)]
    ids = pa.array([f"{MARKUP}{n}" for n in range(4)])
    urls = pa.array([f"https://{MARKUP_NAME}.example/".replace(" ", ""), *NOT_WEB_URLS])
    crawls = [write_crawl(folder / f"{n}{MARKUP_NAME}", texts, id=ids, url=urls) for n in (1, 2)]
    for crawl in crawls:
        (crawl / "part-0000.parquet").rename(crawl / f"{MARKUP_NAME}.parquet")
        (crawl / f"cut{MARKUP_NAME}.parquet").write_bytes(b"PAR1")
    lake = folder / f"lake{MARKUP_NAME}"
    crawlsift.ingest(lake, crawls, settings={"on_bad_file": "skip", "keep_distinct": False})
    return lake


def parse(html):
    return LexborHTMLParser(html)


def text_of(node):
    return " ".join(node.text().split())


def figures(node):
    """The figures within a node by name, counts as integers."""
    found = {each.attributes["data-figure"]: text_of(each) for each in node.css("[data-figure]")}
    return {
        k: int(v.replace(",", "")) if v.replace(",", "").isdigit() else v for k, v in found.items()
    }


def assert_inert(page):
    assert not page.css("body script, script ~ script")
    assert not page.css(".planted, img, iframe, object, embed, base, [style], [onerror]")
    for link in page.css("[href]:not(link), [action]"):
        address = link.attributes.get("href") or link.attributes["action"]
        assert ":" not in address.partition("?")[0] or address.startswith(("http://", "https://"))


def _interval(row):
    return "±0" if row["low"] == row["high"] else f"{row['low']:,}–{row['high']:,}"


def _drops(lake):
    return [row for row in decisions(lake) if row["status"] in ("exact", "near")]


def _three_places(jaccard):
    return f"{math.floor(round(jaccard * 1000, 6)) / 1000:.3f}"


def outcomes_of(lake):
    """Each crawl's counts, with its drops split by where their witness is."""
    where = {True: "within", False: "earlier"}
    drops = Counter(
        (row["crawl"], f"{row['status']}_{where[row['kept_crawl'] == row['crawl']]}")
        for row in _drops(lake)
    )
    split = [f"{status}_{place}" for status in ("exact", "near") for place in where.values()]
    return {
        row["crawl"]: {name: row[name] for name in ("documents", "kept", "empty", "rejected")}
        | {name: drops[row["crawl"], name] for name in split}
        for row in crawlsift.sql(lake, "FROM crawls")
    }


def check_overview(page, lake):
    wanted = outcomes_of(lake)
    rows = page.css("#crawls [data-crawl]")
    assert {row.attributes["data-crawl"]: figures(row) for row in rows} == wanted
    assert figures(page.css_first(".tiles")) == {
        "documents": sum(row["documents"] for row in wanted.values()),
        "kept": sum(row["kept"] for row in wanted.values()),
        "dropped": len(_drops(lake)),
        "lowest": _three_places(min(row["jaccard"] for row in _drops(lake))),
    }


def check_overlap(page, lake, key):
    cells = page.css(f"#by-{key} [data-a]")
    assert {(c.attributes["data-a"], c.attributes["data-b"]): figures(c) for c in cells} == {
        (row["crawl_a"], row["crawl_b"]): {
            "intersection_size": row["intersection_size"],
            "interval": _interval(row),
        }
        for row in crawlsift.sql(lake, f"FROM overlap WHERE key = '{key}'")
    }
    assert [figures(row) for row in page.css(f"#by-{key} .novelty [data-crawl]")] == [
        {name: row[name] for name in ("size", "new_size", "running_union")}
        | {"interval": _interval(row)}
        for row in crawlsift.sql(lake, f"FROM novelty WHERE key = '{key}' ORDER BY crawl")
    ]


def check_similarity(page, lake):
    near = [row for row in _drops(lake) if row["status"] == "near"]
    bins = Counter(min(math.floor(round(row["jaccard"] * 100, 6)), 99) for row in near)
    assert [text_of(bar) for bar in page.css("#similarity .series.near title")] == [
        f"{n / 100:.2f} to {(n + 1) / 100:.2f}: {bins[n]:,} dropped" for n in sorted(bins)
    ]
    least, turns = {}, Counter()
    for row in sorted(near, key=lambda row: row["jaccard"]):
        if (witness := (row["kept_crawl"], row["kept_file"], row["kept_row"])) not in least:
            turns[row["host"]] += 1
            least[witness] = turns[row["host"]], row["jaccard"]
    shown = [figures(call)["jaccard"] for call in page.css(".call")]
    assert shown == sorted(_three_places(jaccard) for _, jaccard in sorted(least.values())[:8])


def check_clusters(page, lake):
    largest = "FROM clusters WHERE copies > 1 ORDER BY copies DESC, crawl, file, row LIMIT 12"
    assert [
        (
            row.css_first(".name").attributes["title"],
            figures(row)["copies"],
            text_of(row.css("td")[2]),
        )
        for row in page.css("#largest tbody tr")
    ] == [
        (f"{row['url']}\nid: {row['id']}", row["copies"], row["last_seen"])
        for row in crawlsift.sql(lake, largest)
    ]
    documents = Counter(row["host"] for row in decisions(lake))
    lost = Counter(row["host"] for row in _drops(lake))
    assert [figures(row) for row in page.css("#hosts tbody tr")] == [
        {"host": host, "dropped": lost[host], "documents": documents[host]}
        for host in sorted(lost, key=lambda host: (-lost[host], host))
    ]


def check_bytes(page, lake):
    def sizes(row):
        cells = (cell.attributes for cell in row.css("[data-bytes]"))
        return {c["data-bytes"]: int(c["title"].split()[0].replace(",", "")) for c in cells}

    assert [sizes(row) for row in page.css("#crawls [data-crawl]")] == crawlsift.sql(
        lake, "SELECT bytes, kept_bytes FROM crawls"
    )
    losses = crawlsift.sql(lake, "FROM losses ORDER BY bytes DESC, crawl, kept_crawl")
    assert [
        {"crawl": row.attributes["data-crawl"], "kept_crawl": row.attributes["data-kept"]}
        | figures(row)
        | sizes(row)
        for row in page.css("#losses [data-kept]")
    ] == losses[:12]
    return losses
