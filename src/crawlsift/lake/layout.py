"""Where things lie in a lake. No path holds a name that a user chose."""

import re

SETTINGS = "crawlsift.toml"
VIEWS = "views.sql"
LANDING = "landing.json"
MANIFESTS = "manifests"
DATA = "data"
RECEIPTS = "receipts"
WORK = "work"
DAMAGED = "damaged"
CLEANING = "cleaning"
CLAIMS = "claims"
REFUSALS = "refusals"
RUNNING = "running"
SUPERSEDED = f"{CLEANING}/superseded.json"
SWEPT = f"{CLEANING}/swept.txt"
UNSWEPT = f"{CLEANING}/unswept.txt"

HEX = "[0-9a-f]{32}"
"""A checksum, a fingerprint or a job's id."""
# The kinds of stored file that hold nothing but ids, URLs, hashes, positions and counts.
_QUOTING_NO_ROW = frozenset(
    {"index", "templates", "signatures", "keys", "decisions", "hashes", "kept", "changes"}
    | {"cuts", "spans", "units", "sketches", "summaries", "runs", "rules", "rules_spare"}
)

_MANIFEST = re.compile(rf"{MANIFESTS}/([0-9]{{10}})\.(?:json|spare)")


def manifest(number: int) -> str:
    return f"{MANIFESTS}/{number:010d}.json"


def spare(number: int) -> str:
    return f"{MANIFESTS}/{number:010d}.spare"


def manifest_and_spare(number: int) -> tuple[str, str]:
    return manifest(number), spare(number)


def manifest_number(path: str) -> int | None:
    return int(found[1]) if (found := _MANIFEST.fullmatch(path)) else None


def is_ours(path: str) -> bool:
    """Of a path in the lake's folder, where users may keep files too."""
    top = path.partition("/")[0]
    is_stored = top == DATA and re.fullmatch(HEX, checksum_of(path))
    others = VIEWS, MANIFESTS, RECEIPTS, WORK, DAMAGED, CLEANING, CLAIMS, REFUSALS, RUNNING
    return bool(is_stored or top in (*others, LANDING))


def may_quote_rows(path: str) -> bool:
    """Whether a stored file may hold values of a row. A kind that nobody has vouched for may."""
    return path.split("/")[1] not in _QUOTING_NO_ROW


def blob(kind: str, checksum: str, extension: str, spelling: int = 0) -> str:
    """The same contents take a later spelling while a cleaner may still delete the earlier."""
    return f"{DATA}/{kind}/{checksum}{f'.{spelling}' if spelling else ''}.{extension}"


def checksum_of(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


def receipt(fingerprint: str) -> str:
    return f"{RECEIPTS}/{fingerprint}.json"


def damage_mark(path: str) -> str:
    return f"{DAMAGED}/{checksum_of(path)}"
