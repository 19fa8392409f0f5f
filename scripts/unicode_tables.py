"""Generate src/crawlsift/text/unicode14.npz. Run it on Python 3.11, which has Unicode 14.

Scripts come from the `regex` package, and all else from `unicodedata` and `str`.
"""

import sys
import unicodedata

import numpy as np
import regex

from crawlsift.text import unicode as u

UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
)
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
HANGUL_VOWELS_AND_FINALS = [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]


def spaces_plain(text):
    return "".join(" " if char.isspace() else char for char in text)


def standard(char):
    if unicodedata.category(char) == "Cf":
        return ""
    return spaces_plain(
        unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", char).casefold())
    )


def lowered(char):
    return spaces_plain(char.lower())


def compositions(chars):
    """(first, second, composed) for each pair that NFC composes, Hangul aside."""
    for char in chars:
        parts = unicodedata.decomposition(char).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", char):
            yield int(parts[0], 16), int(parts[1], 16), ord(char)


def properties_of(char, seconds):
    category = unicodedata.category(char)
    properties = u.ASSIGNED
    if category[0] in "LMN":
        properties |= u.UNSPACED if UNSPACED.match(char) else u.WORD
    if category == "Cf":
        properties |= u.FORMAT
    for form in (char, unicodedata.normalize("NFKC", char).casefold()):
        first = unicodedata.normalize("NFKD", form)[0]
        if unicodedata.combining(first) or ord(first) in seconds:
            properties |= u.JOINS
    if properties & u.JOINS or standard(char) != char or lowered(char) != char:
        properties |= u.CHANGES
    # Python shows these two properties only in how it lowers a capital sigma.
    if (char + "Σ").lower().endswith("ς"):
        properties |= u.CASED
    elif ("a" + char + "Σ").lower().endswith("ς"):
        properties |= u.CASE_IGNORABLE
    return properties


def mappings(chars):
    rules = {
        u.DECOMPOSED: lambda char: unicodedata.normalize("NFKD", char),
        u.FOLDED: lambda char: spaces_plain(char.casefold()),
        u.LOWERED: lowered,
    }
    entries, mapped = [], []
    for row, rule in rules.items():
        for char in chars:
            # A syllable would only be composed again.
            if (result := rule(char)) != char and ord(char) not in HANGUL_SYLLABLES:
                entries.append((row, ord(char), len(mapped) << u.LENGTH_BITS | len(result)))
                mapped.extend(map(ord, result))
    rows, points, places = np.array(entries, np.uint32).T
    return {
        "mapping_rows": rows.astype(np.uint8),
        "mapping_points": points.copy(),
        "mapping_entries": places.copy(),
        "mapped": np.array(mapped, np.uint32),
    }


def replacements(chars, properties):
    words = np.stack([u.utf8_words()] * 2)
    for char in chars:
        if 0x80 <= (point := ord(char)) < 0x10000:
            room = len(char.encode())
            rules = (standard, properties[point] & u.JOINS), (lowered, char == "Σ")
            for row, (rule, needs_context) in enumerate(rules):
                result = rule(char).encode().ljust(room, bytes([u.FILLER]))
                fits = len(result) == room and not needs_context
                words[row, point] = int.from_bytes(result, "little") if fits else 0
    return words


def generate():
    every = map(chr, range(u.CODE_POINTS))
    chars = [char for char in every if unicodedata.category(char) not in ("Cn", "Cs")]
    pairs = sorted(compositions(chars))
    seconds = {second for _, second, _ in pairs} | set(HANGUL_VOWELS_AND_FINALS)
    properties = np.zeros(u.CODE_POINTS, np.uint8)
    properties[list(map(ord, chars))] = [properties_of(char, seconds) for char in chars]
    marks = list(filter(unicodedata.combining, chars))
    return {
        "properties": properties,
        "marks": np.array(list(map(ord, marks)), np.uint32),
        "mark_classes": np.array(list(map(unicodedata.combining, marks)), np.uint8),
        "pairs": np.array([a << 42 | b << 21 | both for a, b, both in pairs], np.int64),
        "replacement_changes": replacements(chars, properties) ^ u.utf8_words(),
        **mappings(chars),
    }


if __name__ == "__main__":
    if unicodedata.unidata_version != "14.0.0":
        sys.exit(f"This Python has Unicode {unicodedata.unidata_version}. Use Python 3.11.")
    np.savez_compressed(u.TABLE_FILE, **generate())
