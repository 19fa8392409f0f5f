"""What a lake ignores of its own documents, and would of any other text."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.corpus import Corpus, Place
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Published
from crawlsift.lake.rows import batches_of
from crawlsift.settings import Settings
from crawlsift.text.boilerplate import NOTHING, Template, lines, template_of
from crawlsift.text.pairs import pair_of


def templates_at(
    lake: Lake, published: Published, places: Collection[Place]
) -> dict[Place, Template]:
    """What was ignored in deciding these documents. For a copy, that is its original's."""
    if not (published.settings.ignores_boilerplate and places):
        return dict.fromkeys(places, NOTHING)
    corpus = Corpus.of(lake, published.settings, published.crawls)
    numbers = corpus.numbers(places)
    found = corpus.templates(corpus.originals(np.array(list(numbers.values())))).to_pylist()
    return {place: Template(**fields) for place, fields in zip(numbers, found, strict=True)}


def templates_in(lake: Lake, crawls: Iterable[Crawl], texts: Sequence[str]) -> list[Template]:
    """Where the boilerplate of these crawls lies in texts from elsewhere."""
    wanted = pa.array({line.content for text in texts for line in lines(text)}, pa.binary())
    known: set[bytes] = set()
    for crawl in crawls:
        # All the rows of a shared file are of this version of the crawl.
        for file in {s.templates.lines.whole for s in lake.shards(crawl) if s.templates}:
            for batch in batches_of(lake, file, ["line"]):
                listed = batch["line"].cast(pa.binary())
                known.update(listed.filter(pc.is_in(listed, wanted)).to_pylist())
    return [template_of(text, known) if known else NOTHING for text in texts]


def in_pair(
    settings: Settings, texts: Sequence[str], templates: Sequence[Template]
) -> Sequence[Template]:
    """What is ignored of two texts as they are compared with each other."""
    return pair_of(texts, templates).templates if settings.shares_boilerplate else templates
