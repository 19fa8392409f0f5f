from typing import Annotated, Any

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import (
    console,
    plural,
    print_ignored,
    print_json,
    print_table,
    printable,
    say,
)

PANEL = options.ASK

_MARKS = {"removed": ("[-", "-]", "red"), "added": ("{+", "+}", "green")}
_SEGMENTS_SHOWN = 200
_SEGMENT_CHARACTERS = 600
_CUTS_SHOWN = 20
_CUT_CHARACTERS = 40


def explain(
    lake: options.LakeArgument,
    name: Annotated[str, typer.Argument(metavar="CRAWL", help="The document's crawl.")],
    id: Annotated[str, typer.Argument(metavar="ID", help="Its id, or FILE#ROW if it has none.")],
    as_json: options.Json = False,
) -> None:
    """Show why a document was kept or dropped, with a word diff against its witness.

    Example: `crawlsift explain lake 2026-02-01 page-17`
    """
    documents = crawlsift.explain(lake, options.crawl_name(name), id)
    if as_json:
        print_json(documents)
        return
    if len(documents) > 1:
        say(f"{len(documents):,} documents have this id.\n")
    for position, document in enumerate(documents):
        if position:
            say("")
        _print_place("Document", document)
        say(f"{'Decision':<10}{_decision(document)}")
        print_ignored("Ignored", document["ignored"])
        if document["diff"] is not None:
            _print_place("Witness", document, prefix="kept_")
            print_ignored("Ignored", document["kept_ignored"])
            if document["weights"]:
                _print_weights(document)
            else:
                _print_diff(document)
        if close := document["close"]:
            _print_place("Close to", close)
            score = f"{close['measure']} {close['score']:.3f}"
            say(f"{'Kept':<10}at {score}, since {close['reason']}")
            _print_diff(document | {"diff": close["diff"]}, "that one")
        if document["first_copies"]:
            _print_copies(document)
        if document["cuts"]:
            _print_cuts(document["cuts"])


def _print_place(label: str, document: dict[str, Any], prefix: str = "") -> None:
    crawl, file, row, id, url = (
        document[prefix + column] for column in ("crawl", "file", "row", "id", "url")
    )
    say(f"{label:<10}{id} in {crawl} ({file}, row {row})")
    if url:
        say(f"{'':<10}{url}")


def _decision(document: dict[str, Any]) -> str:
    match document["status"]:
        case "kept" if document["copies"] > 1:
            return f"kept, with {plural(document['copies'] - 1, 'document')} dropped for it"
        case "kept":
            return "kept, and nothing was dropped for it"
        case "exact":
            return "exact: dropped as a copy of its witness, byte for byte"
        case "near" if document["measure"] != "jaccard":
            return f"near: dropped for its witness, {_why(document)}"
        case "near":
            how = "verified" if document["verified"] else "estimated, not verified"
            return f"near: dropped for its witness, at Jaccard {document['jaccard']:.3f} ({how})"
        case "empty":
            return "empty: its text is blank"
        case _:
            return f"rejected: {document['reason']}"


def _why(drop: dict[str, Any]) -> str:
    jaccard = f"Jaccard {drop['jaccard']:.3f}"
    if drop["measure"] == "key":
        (key,) = drop["compared_columns"]
        return (
            f"which has the same {key['column']}: {key['value'][:_SEGMENT_CHARACTERS]} ({jaccard})"
        )
    return f"at {drop['measure']} {drop['score']:.3f} (threshold {drop['threshold']:g}; {jaccard})"


def _print_weights(drop: dict[str, Any]) -> None:
    columns = {column["column"].lower(): column for column in drop["compared_columns"]}

    def row(term: dict[str, Any]) -> list[Any]:
        own = [columns[name.lower()] for name in term["columns"]]
        values = (", ".join(each[side] or "" for each in own) for side in ("value", "kept_value"))
        shown = (value[:_SEGMENT_CHARACTERS] for value in values)
        return [", ".join(term["columns"]), *shown, term["level"], round(term["weight"], 1)]

    say("")
    print_table(["field", "value", "in the witness", "level", "weight"], map(row, drop["weights"]))
    total = sum(term["weight"] for term in drop["weights"])
    say(f"\nThe weights add up to {total:.1f}, which is log2 of the odds of a match.")


def _print_diff(document: dict[str, Any], other: str = "the witness") -> None:
    from rich.text import Text

    segments = document["diff"]
    if not any(segment["op"] in _MARKS for segment in segments):
        if document["status"] == "near":
            say("\nThe two differ only in whitespace.")
        return
    say(f"\n[-only in {other}-] {{+only in this document+}}\n")
    text = Text()
    for segment in segments[:_SEGMENTS_SHOWN]:
        if segment["op"] == "skipped":
            text.rstrip()
            text.append("\n" * bool(text) + f"… {plural(segment['words'], 'word')} …\n", "dim")
            continue
        words = segment["text"].rstrip()
        shown = " ".join(words[:_SEGMENT_CHARACTERS].split())
        if len(words) > _SEGMENT_CHARACTERS:
            shown += f"… ({plural(segment['words'], 'word')} in all)"
        before, after, style = _MARKS.get(segment["op"], ("", "", ""))
        text.append(before + printable(shown) + after, style)
        text.append(" " * (words != segment["text"]))
    text.rstrip()
    console().print(text)
    if len(segments) > _SEGMENTS_SHOWN:
        say("The diff goes on; --json has all of it.")


def _print_copies(document: dict[str, Any]) -> None:
    counts = ("crawl", "kept", "exact", "near")
    say("")
    print_table(counts, ([row[name] for name in counts] for row in document["copies_by_crawl"]))
    say("")
    copies = document["first_copies"]
    is_mixed = any(copy["measure"] != "jaccard" for copy in copies)
    columns = ["crawl", "id", "status", *["measure", "score"] * is_mixed, "jaccard", "url"]
    rounded = (c | {name: round(c[name], 3) for name in ("score", "jaccard")} for c in copies)
    print_table(columns, ([copy[name] for name in columns] for copy in rounded))
    if more := document["copies"] - 1 - len(copies):
        say(f"and {more:,} more, in the view `decisions`")


def _print_cuts(cuts: list[dict[str, Any]]) -> None:
    def beginning(text: str) -> str:
        words = " ".join(text.split())
        return words[:_CUT_CHARACTERS] + "…" * (len(words) > _CUT_CHARACTERS)

    def stays(cut: dict[str, Any]) -> str:
        is_repeat = cut["kept_crawl"] is not None
        return f"{cut['kept_id']} in {cut['kept_crawl']}" if is_repeat else "nowhere: boilerplate"

    gone = sum(len(cut["text"].encode()) for cut in cuts)
    say(f"\nTrimming takes {plural(gone, 'byte')} from it, in {plural(len(cuts), 'cut')}:\n")
    print_table(
        ["text", "start", "end", "stays in"],
        ([beginning(c["text"]), c["start"], c["end"], stays(c)] for c in cuts[:_CUTS_SHOWN]),
    )
    if len(cuts) > _CUTS_SHOWN:
        say(f"and {len(cuts) - _CUTS_SHOWN:,} more, in --json and the view `cuts`")
