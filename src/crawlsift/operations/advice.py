"""Whether a run's near drops rest on templates, by a sample small enough to cost nothing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.corpus import Corpus, place_columns
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published
from crawlsift.lake.rows import read_whole
from crawlsift.measures.registry import measure_of
from crawlsift.text.boilerplate import compared, elect, template_of

_SAMPLE = 48
_LEAST_DROPS = 5
_MANY = 0.1
_LEAST_PAGES = 3  # a sample holds few of a template's pages
_ROWS_LOOKED_AT = 250_000
_LONGEST_TEXT = 20_000


def template_advice(lake: Lake, published: Published, name: str) -> list[str]:
    """One line if many of this crawl's near drops would not be made without their boilerplate."""
    pairs = _sampled_pairs(lake, published, name)
    pages = dict.fromkeys(text for pair in pairs for text in pair)
    boilerplate = elect(((text, None) for text in pages), _LEAST_PAGES)
    if not boilerplate:
        return []
    contents = {text: compared(text, template_of(text, boilerplate)) for text in pages}
    sides = (pa.array([contents[pair[side]] for pair in pairs]) for side in (0, 1))
    resting = int(
        (measure_of(published.settings).scores(*sides) < published.settings.threshold).sum()
    )
    if resting < max(_LEAST_DROPS, _MANY * len(pairs)):
        return []
    return [
        f"Of {len(pairs)} sampled near drops, {resting} rest on a shared template. "
        "To compare content alone, use --preset web."
    ]


def _sampled_pairs(lake: Lake, published: Published, name: str) -> list[tuple[str, str]]:
    """The texts of evenly spaced near drops and of their witnesses."""
    at = [entry.crawl.name for entry in published.crawls].index(name)
    entry, settings = published.crawls[at], published.settings
    corpus = Corpus.of(lake, settings, published.ending_with(at))
    rows = corpus.starts[-2] + np.arange(min(entry.crawl.documents, _ROWS_LOOKED_AT))
    decided = read_whole(corpus.decisions(rows, ["status", "measure", *place_columns("kept_")]))
    near = np.flatnonzero(pc.equal(decided["status"], "near"))
    near = near[decided["measure"].take(near).to_numpy() == "jaccard"]
    if not len(near):
        return []
    near = near[np.linspace(0, len(near) - 1, min(_SAMPLE, len(near))).astype(np.int64)]
    numbers = np.column_stack([rows[near], corpus.numbers_in(decided.take(near), "kept_")])
    docs = np.unique(numbers)
    found = (text for piece in corpus.texts(docs) for text in piece.read()["text"].to_pylist())
    texts = {
        doc: text
        for doc, text in zip(docs.tolist(), found, strict=True)
        if len(text) <= _LONGEST_TEXT
    }
    return [(texts[a], texts[b]) for a, b in numbers.tolist() if a in texts and b in texts]
