"""Whether two questions are the same one.

Where the answer is a word or two, its being equal says little: different questions share "B" and
"yes". All that the row says is in the question, where one word, its place or its case may decide.
"""

import re

_QUOTES = str.maketrans("‘’“”", "''\"\"")
_OPENING_LETTER = re.compile(r"(?:^|[.!?] ) *+\w", re.MULTILINE)
# After a figure or a single letter, `!` may be a factorial.
_CLOSING_MARK = re.compile(r"[.,:;?](?!\S)|(?<=[^\W\d_]{2})!(?!\S)|[。，：；？！]")
_INDENT_OR_WORD = re.compile(r"^[ \t]++(?=\S)|\S+", re.MULTILINE)


def wording(text: str) -> list[str]:
    """Its words, signs and indents, less the marks that close clauses and sentences' capitals."""
    text = _OPENING_LETTER.sub(lambda found: found[0].lower(), text.strip().translate(_QUOTES))
    return _INDENT_OR_WORD.findall(_CLOSING_MARK.sub("", text))
