"""Why the second check keeps two documents apart, and how strict it is."""

from enum import IntEnum


class Reason(IntEnum):
    """Why two documents are no match."""

    NONE = 0
    UNLIKE = 1
    PASSAGES = 2
    TERMS = 3
    NAMES = 4
    IGNORED = 5
    SURROUNDINGS = 6
    WORDING = 7

    @property
    def words(self) -> str:
        return (
            "",
            "they are under the threshold",
            "each has a passage of its own",
            "each has a word or a figure of its own where it counts",
            "each has a name of its own that recurs",
            "much of what was taken for its boilerplate is not in the other",
            "it has too much other prose",
            "the answer is short, and the two are not worded the same",
        )[self]


class Strictness(IntEnum):
    """What counts, by what a measure is there to forgive."""

    NAMES = 0
    """Only names that recur."""
    NOISY = 1
    """Figures too, anywhere, unless so many words differ that those may be misspelt as well."""
    FIGURES = 2
    """Figures where they count, even if only one of the two has any of its own."""
    WORDS = 3
    CODE = 4
    """Any term counts in far longer texts."""
