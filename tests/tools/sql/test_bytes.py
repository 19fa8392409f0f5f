from collections import Counter

import crawlsift
from crawlsift.lake.records import STATUSES


def test_bytes_are_those_of_the_texts_in_every_view_and_summary(months):
    lake = months
    rows = crawlsift.sql(lake, "FROM decisions JOIN documents USING (crawl, file, row)")
    by_status, lost, lost_bytes = Counter(), Counter(), Counter()
    for row in rows:
        assert row["bytes"] == len((row["text"] or "").encode())
        by_status[row["crawl"], row["status"]] += row["bytes"]
        if row["kept_crawl"]:
            lost[row["crawl"], row["kept_crawl"]] += 1
            lost_bytes[row["crawl"], row["kept_crawl"]] += row["bytes"]
    for crawl in crawlsift.sql(lake, "FROM crawls") + crawlsift.status(lake)["crawls"]:
        expected = [by_status[crawl["crawl"], status] for status in STATUSES]
        assert [crawl[f"{status}_bytes"] for status in STATUSES] == expected
        assert crawl["bytes"] == sum(expected) > 0
    losses = [tuple(row.values()) for row in crawlsift.sql(lake, "FROM losses ORDER BY ALL")]
    assert len(losses) > 2
    assert losses == [(*pair, lost[pair], lost_bytes[pair]) for pair in sorted(lost)]
