import os
import shlex
import sys
from typing import Annotated, Any

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import complain, print_json, print_table, say, shortened

PANEL = options.ASK
_LONGEST_CELL = 200


def search(
    lake: options.LakeArgument,
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="The text, or - for standard input.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="Hits for each query.")] = 10,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="T", help="Instead of the best few, all hits of this score or more."),
    ] = None,
    by: Annotated[
        str,
        typer.Option(
            metavar="jaccard|containment|cosine",
            help="By containment, a hit holds the text or lies within it. That reads every text. "
            "By cosine, the lake's embeddings are searched.",
        ),
    ] = "jaccard",
    refine: Annotated[
        str,
        typer.Option(
            metavar="exact|signature|none",
            help="Rank by exact Jaccard, by its estimate, or take what the keys find.",
        ),
    ] = "exact",
    refine_k: Annotated[
        int | None,
        typer.Option(
            metavar="K", help="Different texts to compare exactly. Default: 50, to 500 in a crowd."
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            "--columns",
            metavar="NAME",
            help="A column of the documents to show instead of url. Repeatable.",
        ),
    ] = None,
    queries: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Many queries: a shard, or plain text with one a line."),
    ] = None,
    text_columns: Annotated[
        list[str] | None,
        typer.Option("--text-column", metavar="COLUMN", help="The text in the file of queries."),
    ] = None,
    id_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The id in the file of queries.")
    ] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Only in this group of the setting group_by."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find the documents most like a text, kept or dropped, best first.

    Example: `crawlsift search lake - --column text < page.txt`
    """
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    elif text and os.path.isfile(text):
        way = f"write - < {shlex.quote(text)}"
        complain("Warning", f"Searching for the name {text!r}. For that file's text, {way}")
    hits = crawlsift.search(
        lake,
        text,
        queries=queries,
        limit=limit,
        threshold=threshold,
        by=by,
        refine=refine,
        refine_k=refine_k,
        columns=columns or "url",
        text_columns=text_columns,
        id_column=id_column,
        group=options.parse_assignments(group, "--group", "language=en"),
    )
    if as_json:
        print_json(hits)
    elif hits:
        rows = [_shown(hit) for hit in hits]
        usual: dict[str, set[Any]] = {
            "witness": {None},
            "dropped_by": {None, "jaccard"},
            "ignored_lines": {0},
        }
        header = [n for n in rows[0] if n not in usual or any(r[n] not in usual[n] for r in rows)]
        print_table(header, ([row[name] for name in header] for row in rows))
    elif threshold:
        say(f"No document has a similarity of {threshold:g} or more.")
    elif by.lower() == "cosine":
        say("No document's vector is near it, or the model gives this text none.")
    elif by.lower() == "containment":
        say("No document shares a shingle with it. Give a whole passage, not keywords.")
    else:
        say("No similar document. Search compares whole texts, so give it a page, not keywords.")


def _shown(hit: dict[str, Any]) -> dict[str, Any]:
    names = list(hit)
    score, *chosen = names[names.index("status") + 1 : names.index("kept_crawl")]
    return {
        **({"query": hit["query"]} if "query" in hit else {}),
        score: f"{'~' * (score == 'estimate')}{hit[score]:.3f}",
        **{name: hit[name] for name in ("crawl", "id", "status")},
        "witness": hit["kept_crawl"] and f"{hit['kept_crawl']} {hit['kept_id']}",
        **({"dropped_by": hit["kept_measure"]} if "kept_measure" in hit else {}),
        **{
            f"source_{n}" if n in ("witness", "dropped_by") else n: _one_line(hit[n])
            for n in chosen
        },
    }


def _one_line(value: Any) -> Any:
    return shortened(" ".join(value.split()), _LONGEST_CELL) if isinstance(value, str) else value
