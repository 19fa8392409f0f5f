"""The first place of each different unit, among many occurrences."""

import numpy as np
import pyarrow as pa

from crawlsift.native.compiling import kernel
from crawlsift.native.machine import Array, i64, prefetch, u64
from crawlsift.pipeline.trim.hashing import Occurrences
from crawlsift.pipeline.trim.places import KEY_SPACE

# A unit's fields lie together, so that it costs one miss of the cache.
_UNIT = np.dtype([("key", np.int64), ("place", np.int64), ("check", np.int32)])
_AHEAD = 16
"""How many steps before its use memory is asked for."""


class Grouper:
    """Fill `occurrences` and call `group`. Its memory is used again, as fresh pages are slow."""

    def __init__(self, capacity: int) -> None:
        self.occurrences = Occurrences.empty(capacity)
        self._met, self._groups = np.empty(capacity, _UNIT), np.empty(capacity, np.int32)
        self._order = np.empty(capacity, np.int32)
        self._table = np.zeros(3 * capacity + 1, np.int32)

    def group(self, count: int, low: int = 0, high: int = KEY_SPACE) -> tuple[Occurrences, Array]:
        """The different units by key, at their first places, and which of them each occurrence is.

        The first `count` occurrences, whose keys lie from `low` up to `high`, are overwritten.
        """
        groups, scale = self._groups[:count], 2 * count / (high - low)
        different = _collect(self.occurrences, low, scale, self._table, self._met, groups)
        units, order = self.occurrences.part(0, different), self._order[:different]
        _sort(self._met, self._table, order, units)
        numbers = self._met.view(np.int32)[:different]  # which has served
        _renumber(groups, order, numbers)
        return units, groups


@kernel
def _collect(
    occurrences: Occurrences, low: int, scale: float, table: Array, met: Array, groups: Array
) -> int:
    """List the different units in `met`. `table` gets their numbers, from 1, nearly by key."""
    count, keys, last = 0, occurrences.keys, len(groups) - 1
    for at in range(len(groups)):
        far, near = keys[u64(min(at + 2 * _AHEAD, last))], keys[u64(min(at + _AHEAD, last))]
        prefetch(i64(table.ctypes.data) + table.itemsize * i64((far - low) * scale))
        prefetch(i64(met.ctypes.data) + met.itemsize * (table[i64((near - low) * scale)] - 1))
        key, check, place = keys[at], occurrences.checks[at], occurrences.places[at]
        slot = i64((key - low) * scale)
        unit = table[u64(slot)] - 1
        while unit >= 0 and (met[u64(unit)]["key"] != key or met[u64(unit)]["check"] != check):
            slot += 1
            unit = table[u64(slot)] - 1
        if unit < 0:
            unit, count = count, count + 1
            met[unit]["key"], met[unit]["check"], met[unit]["place"] = key, check, place
            table[u64(slot)] = count
        else:
            met[unit]["place"] = min(met[unit]["place"], place)
        groups[at] = unit
    return count


@kernel
def _sort(met: Array, table: Array, order: Array, out: Occurrences) -> None:
    """Put `met` in order of key, note that in `order`, and leave `table` empty."""
    count = slot = 0
    while count < len(order):
        order[u64(count)] = table[u64(slot)] - 1
        count += table[u64(slot)] != 0
        table[u64(slot)] = 0
        slot += 1
    keys, checks, places = out
    for at in range(count):
        prefetch(i64(met.ctypes.data) + met.itemsize * order[min(at + 2 * _AHEAD, count - 1)])
        number, to = order[at], at
        unit = met[u64(number)]
        while to and keys[to - 1] > unit["key"]:  # a few steps at most
            keys[to], checks[to], places[to] = keys[to - 1], checks[to - 1], places[to - 1]
            order[to] = order[to - 1]
            to -= 1
        keys[to], checks[to], places[to] = unit["key"], unit["check"], unit["place"]
        order[to] = number


@kernel
def _renumber(groups: Array, order: Array, numbers: Array) -> None:
    for at in range(len(order)):
        numbers[u64(order[at])] = at
    for at in range(len(groups)):
        groups[at] = numbers[u64(groups[at])]


@kernel
def take_earlier(units: Occurrences, earlier: Occurrences, is_new: Array) -> None:
    """Give `units` the places of those among `earlier` that are the same. Both ascend by key."""
    ours = theirs = 0
    while ours < len(units.keys) and theirs < len(earlier.keys):
        key, other = units.keys[ours], earlier.keys[theirs]
        if key == other:
            same = ours
            while same < len(units.keys) and units.keys[same] == key:
                if units.checks[same] == earlier.checks[theirs]:
                    units.places[same], is_new[same] = earlier.places[theirs], False
                same += 1
        ours += key < other
        theirs += key >= other


def gathered(places: Array, groups: Array) -> Array:
    """`places[groups]`, for which NumPy would first make a wider copy of `groups`."""
    return np.asarray(pa.array(places).take(groups))
