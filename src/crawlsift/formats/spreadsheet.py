"""Cells of a CSV file that stay text in a spreadsheet."""

from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def guarded(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def unguarded(cell: str) -> str:
    """The opposite of `guarded`."""
    return cell[1:] if cell == guarded(cell[1:]) else cell
