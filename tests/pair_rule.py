"""The whole rule under any settings, by brute force. For plain ASCII words, as `oracle` is."""

from typing import NamedTuple

import oracle


class Page(NamedTuple):
    id: str
    text: str | None
    host: str
    key: str | None
    boilerplate: set
    """Its crawl's."""
    signed: str | None
    """Its text without that."""


def decide(pages, settings, proposed):
    """`pages` are in rank order. Gives each id's status and witness.

    Reposts, and pairs whose crawls differ in their boilerplate, are looked for by samples. So
    among the matches of those kinds, which must be right, `proposed(id)` may choose one or none.
    """
    threshold, size = settings["threshold"], settings["shingle_size"]
    outcomes, kept, originals, winners = {}, [], {}, {}

    def similarity(a, b):
        return oracle.jaccard(" ".join(a), " ".join(b), size)

    def compared(*pair):
        marked = {line for p in pair for line in oracle.lines_of(p.text) if line in p.boilerplate}
        return oracle.in_pair([p.text for p in pair], marked)

    def passes(lines, bytes):
        is_refused = settings["keep_distinct"] and oracle.are_distinct(lines, bytes)
        return similarity(*lines) >= threshold and not is_refused

    def is_match(page, other):
        lines, bytes, is_outweighed = compared(page, other)
        is_unlike = is_outweighed and similarity([page.text], [other.text]) < threshold
        return passes(lines, bytes) and not is_unlike

    def is_repost(page, other):
        mains = [oracle.main_text(lines) for lines in compared(page, other)[0]]
        sizes = [sum(map(len, lines)) for lines in mains]
        are_articles = settings["reposts"] and page.host != other.host and min(sizes) >= 900
        return are_articles and similarity(*mains) >= threshold

    def by_similarity(page):
        scores = {other.id: similarity([page.signed], [other.signed]) for other in kept}
        alike = [other for other in kept if scores[other.id] >= threshold]
        tried = alike[:1] + sorted(alike[1:], key=lambda other: -scores[other.id])[:3]
        if found := next((other for other in tried if is_match(page, other)), None):
            return found
        shares = settings["boilerplate"] == "ignore"
        others = [o for o in kept if (shares and is_match(page, o)) or is_repost(page, o)]
        return next((other for other in others if other.id == proposed(page.id)), None)

    for page in pages:
        if not (page.text or "").strip():
            outcomes[page.id] = "empty", None
        elif page.text in originals and not settings["duplicate_key"]:
            witness = outcomes[originals[page.text]][1]
            outcomes[page.id] = ("near", witness) if witness else ("exact", originals[page.text])
        else:
            originals[page.text], winner = page.id, winners.setdefault(page.key, page)
            copy = next((other for other in kept if other.text == page.text), None)
            witness = copy or (page.key and winner is not page and winner) or by_similarity(page)
            status = "exact" if copy else "near"
            outcomes[page.id] = (status, witness.id) if witness else ("kept", None)
            kept += [page] * (not witness)
    return outcomes
