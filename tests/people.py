"""Records made of random syllables, with copies that have slips, gaps and replaced values."""

import random

FIELDS = ["first", "last name", "born", "town", "note"]
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def people(seed, count, copies=(0, 1, 1, 2)):
    """Shuffled rows, each with an `id`, the fields, and in `who` the truth."""
    chance = random.Random(seed)

    def word(syllables):
        return "".join(chance.choices(_SYLLABLES, k=syllables))

    def damaged(value):
        luck, at = chance.random(), chance.randrange(len(value))
        if luck < 0.2:
            return value[:at] + chance.choice("aeiou1234") + value[at + 1 :]
        return None if luck < 0.27 else word(3) if luck < 0.3 else value.upper()

    firsts, towns = [word(2) for _ in range(60)], [word(3) for _ in range(25)]
    rows = []
    for who in range(count):
        first = firsts[min(chance.randrange(60), chance.randrange(60)) * (who % 5 > 0)]
        born = f"{chance.randrange(1900, 2000)}-{chance.randrange(1, 13)}-{chance.randrange(1, 29)}"
        values = [first, word(4), born, chance.choice(towns), " ".join(map(word, [2] * 5))]
        versions = [values, *(list(map(damaged, values)) for _ in range(chance.choice(copies)))]
        rows += [dict(zip(FIELDS, each, strict=True), who=who) for each in versions]
    chance.shuffle(rows)
    return [{"id": f"r{n}", **row} for n, row in enumerate(rows)]
