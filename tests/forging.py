"""Wrong decisions under a right checksum, for `check` to find."""

import duckdb

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Part


def forge_decisions(lake, statement):
    """Publish other decisions for b, under a right checksum, as a bad stage would."""
    opened = Lake.open(lake)
    state = opened.state()
    a, b = state.published.crawls
    with duckdb.connect() as connection, opened.folder.staging() as staged:
        connection.execute(f"CREATE TABLE d AS FROM '{lake / b.decision.files[0].path}'")
        connection.execute(f"CREATE TABLE a AS FROM '{lake / a.decision.files[0].path}'")
        connection.execute(f"{statement}; COPY d TO '{staged}' (FORMAT parquet)")
        part = Part(file=opened.store(staged, "decisions"), rows=b.crawl.documents)
        decision = b.decision.model_copy(update={"parts": [part]})
    crawls = [a, b.model_copy(update={"decision": decision})]
    published = state.published.model_copy(update={"crawls": crawls})
    opened.commit(lambda state: state.model_copy(update={"published": published}))
    return part.file.path
