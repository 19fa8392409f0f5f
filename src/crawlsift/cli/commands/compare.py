from typing import Annotated, Any

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import print_ignored, print_json, print_warnings, say
from crawlsift.errors import CrawlsiftError
from crawlsift.minhash.banding import percent

PANEL = options.CHOOSE
_SHOWN = 72


def compare(
    first: Annotated[str, typer.Argument(metavar="FILE", help="A text file, in UTF-8.")],
    second: Annotated[str, typer.Argument(metavar="FILE", help="The text that comes later.")],
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    lake: Annotated[
        str | None,
        typer.Option("--lake", metavar="LAKE", help="Use this lake's settings and boilerplate."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Take two texts through every step, to their exact and estimated similarity.

    Example: `crawlsift compare old.txt new.txt --set shingle_size=3`
    """
    from crawlsift.settings import Settings, with_preset

    changes = options.parse_assignments(assignments)
    most = Settings().changed(with_preset(preset, changes)).max_document_bytes
    result = crawlsift.compare(
        _read(first, most), _read(second, most), preset=preset, settings=changes, lake=lake
    )
    if as_json:
        print_json(result)
    else:
        _print_steps(result, first, second)
    print_warnings(result)


def _read(location: str, most_bytes: int) -> str:
    from crawlsift.storage.opening import open_folder

    place = open_folder(location)
    if not (file := place.as_file()):
        raise CrawlsiftError(f"There is no file at {location}. Give two text files.")
    if file.size > most_bytes:
        raise CrawlsiftError(
            f"{location} has over {most_bytes:,} bytes, so a lake would reject it. "
            "Raise that limit with --set max_document_bytes=SIZE."
        )
    try:
        return place.parent.read(place.name).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise CrawlsiftError(
            f"{location} is not UTF-8 text (at byte {error.start:,}). Save it as UTF-8."
        ) from None


def _print_steps(result: dict[str, Any], first: str, second: str) -> None:
    a, b = result["texts"]

    def step(title: str, summary: str, shown: str, joint: str = " | ") -> None:
        say(f"{title:<12}{summary}")
        for label, text in ("A", a), ("B", b):
            line = joint.join(map(str, text[shown]))
            say(f"  {label}  {line[:_SHOWN]}{'…' * (len(line) > _SHOWN)}")

    def both(count: str) -> str:
        return f"{a[count]:,} and {b[count]:,}"

    say(f"A is {first}, and B is {second}.\n")
    print_ignored("Ignored, A", a["ignored"], 12)
    print_ignored("Ignored, B", b["ignored"], 12)
    step("Normalized", f"from {both('characters')} characters", "normalized_start", "")
    step("Tokens", both("tokens"), "first_tokens")
    step("Shingles", f"{both('shingles')}; {result['shared_shingles']:,} shared", "first_shingles")
    equal = f"{result['equal_minima']:,} of {result['num_hashes']:,} minima are equal"
    step("Signatures", equal, "signature", " ")
    say(
        f"Bands       {result['shared_bands']} of {result['bands']} shared, of {result['rows']} "
        f"rows; such a pair shares one {percent(result['probability'])} of the time\n\n"
        f"Jaccard     {result['jaccard']:.3f} exactly "
        f"({result['shared_shingles']:,} / {result['all_shingles']:,})\n"
        f"Estimate    {result['estimate']:.3f} "
        f"(95% interval {result['low']:.3f} to {result['high']:.3f})"
    )
    for each in result["further_measures"]:
        name = each["measure"].capitalize().replace("_", " ")
        say(f"{name:<12}{each['score']:.3f} exactly (threshold {each['threshold']:g})")
    say(f"B would be  {result['status']}: {result['reason']}.")
