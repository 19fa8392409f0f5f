"""The views of the documents themselves."""

from crawlsift.lake.segments import scan_of
from crawlsift.lake.sql import identifier, literal
from crawlsift.lake.views.view import (
    CRAWL,
    DOCUMENT,
    PLACE,
    Column,
    Shown,
    View,
    count,
    place,
    scan,
    text,
)


def _documents(shown: Shown) -> str:
    from crawlsift.lake.columns import times_of_mixed_units, types_that_clash
    from crawlsift.lake.schema_groups import schema_groups

    groups = [
        (crawl, group) for crawl, shards in shown.shards.items() for group in schema_groups(shards)
    ]
    schemas = [group.schema for _, group in groups]
    casts = dict.fromkeys(times_of_mixed_units(schemas), "TIMESTAMP")
    casts |= dict.fromkeys(types_that_clash(schemas), "VARCHAR")
    selects = []
    for crawl, group in groups:
        others = ""
        for name in group.schema.names:
            value = group.column(name) + (f"::{kind}" if (kind := casts.get(name.lower())) else "")
            others += f", {value}" + f" AS {identifier(name)}" * (value != identifier(name))
        selects.append(
            f"SELECT {place(crawl, group.shards)}, coalesce(id, file || '#' || row) AS id, url, "
            f"text{others}\nFROM {scan_of([shard.documents.file for shard in group.shards], scan)}"
        )
    return "\nUNION ALL BY NAME\n".join(selects)


DOCUMENTS = View(
    "documents",
    "Every input row, with the source's other columns.",
    DOCUMENT,
    _documents,
)


KEPT = View(
    "kept",
    "The documents that were kept, with the source's other columns.",
    DOCUMENT,
    lambda shown: (
        "FROM documents SEMI JOIN (FROM decisions WHERE status = 'kept') USING (crawl, file, row)"
    ),
)


def _boilerplate(shown: Shown) -> str:
    return "\nUNION ALL\n".join(
        f"SELECT {literal(crawl)} AS crawl, line, pages FROM {scan_of(files, scan)}"
        for crawl, shards in shown.shards.items()
        if (files := [shard.templates.lines for shard in shards if shard.templates])
    )


BOILERPLATE = View(
    "boilerplate",
    "The lines of each crawl's templates. It has rows only if a setting calls for finding them.",
    CRAWL
    | {
        "line": text("The line, without the blanks around it."),
        "pages": count("The crawl's pages that hold it."),
    },
    _boilerplate,
)


def _signatures(shown: Shown) -> str:
    signed = "\nUNION ALL\n".join(
        f"SELECT {place(crawl, shards)}, signature::UINTEGER[] AS signature\n"
        f"FROM {scan_of([shard.signatures.file for shard in shards], scan)} WHERE shingles > 0"
        for crawl, shards in shown.shards.items()
    )
    return (
        f"SELECT crawl, file, row, id, signature FROM (\n{signed}\n) "
        "JOIN decisions USING (crawl, file, row)"
    )


SIGNATURES = View(
    "signatures",
    "The MinHash signature of each document that has text.",
    PLACE | {"signature": Column("UINTEGER[]", "One minimum for each of num_hashes.")},
    _signatures,
)
