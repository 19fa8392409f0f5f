"""What a banding of signatures finds, and which one to choose."""

import math
from functools import lru_cache

from crawlsift.errors import UsageError

WANTED_PROBABILITY = 0.99
TOLERATED_LOSS = 0.001


def probability(jaccard: float, bands: int, rows: int) -> float:
    """The chance that a pair shares a band: 1 - (1 - J^rows)^bands."""
    one_band = jaccard**rows
    if one_band >= 1:
        return 1.0
    return min(-math.expm1(bands * math.log1p(-one_band)), math.nextafter(1, 0))


@lru_cache(maxsize=64)
def choose(
    threshold: float, num_hashes: int, bands: int | None = None, rows: int | None = None
) -> tuple[int, int]:
    """Bands and rows, with whichever is None filled in.

    Rows are the most that find a pair at the threshold 99% of the time, or 1 if none do.
    Bands are as many as fit.
    """
    for name, value in (("bands", bands), ("rows", rows)):
        if value is not None and not 1 <= value <= num_hashes:
            raise UsageError(f"{name} is {value}, but must be 1 to num_hashes ({num_hashes}).")
    if rows is None:
        enough = (
            r
            for r in range(num_hashes // (bands or 1), 0, -1)
            if probability(threshold, bands or num_hashes // r, r) >= WANTED_PROBABILITY
        )
        rows = next(enough, 1)
    bands = bands or num_hashes // rows
    if bands * rows > num_hashes:
        raise UsageError(
            f"{bands} bands of {rows} rows need {bands * rows} hashes, but num_hashes is "
            f"{num_hashes}. Raise num_hashes, or lower bands or rows."
        )
    return bands, rows


def least_equal_minima(threshold: float, num_hashes: int, loss: float = TOLERATED_LOSS) -> int:
    """The highest cut on equal minima that loses at most that share of pairs at the threshold."""
    if threshold >= 1:
        return num_hashes
    lost = 0.0
    for equal in range(num_hashes):
        unequal = num_hashes - equal
        log_ways = math.lgamma(num_hashes + 1) - math.lgamma(equal + 1) - math.lgamma(unequal + 1)
        lost += math.exp(log_ways + equal * math.log(threshold) + unequal * math.log1p(-threshold))
        if lost > loss:
            return equal
    return num_hashes


def percent(chance: float) -> str:
    """A chance in words that never round a miss to 100% or a hit to 0%."""
    if 0 < chance < 1e-8:
        return "under 0.000001%"
    if 0.9999 < chance < 1:
        return "over 99.99%"
    places = 2 if chance > 0.999 else 1
    if 0 < chance < 0.001:
        places = -math.floor(math.log10(chance * 100))
    return f"{chance * 100:.{places}f}".rstrip("0").rstrip(".") + "%"


def warning(threshold: float, num_hashes: int, bands: int, rows: int) -> str | None:
    """What to tell the user of a banding that misses most pairs at the threshold."""
    chance = probability(threshold, bands, rows)
    if chance >= 0.5:
        return None
    better = choose(threshold, num_hashes)
    advice = "Raise num_hashes."
    if (better_chance := probability(threshold, *better)) >= 0.5:
        advice = f"With bands = {better[0]} and rows = {better[1]} it is {percent(better_chance)}."
    return (
        f"With bands = {bands} and rows = {rows}, a pair at {threshold:g} is found "
        f"{percent(chance)} of the time. {advice}"
    )
