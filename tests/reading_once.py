"""What some views show follows from their SQL and the bytes of the files that it names."""

import hashlib
import re
from functools import wraps
from pathlib import Path

from crawlsift.lake.lake import Lake
from crawlsift.lake.views.script import views_sql


def of_the_manifest(lake):
    opened = Lake.open(lake)
    return views_sql(opened, opened.state().published)


def of_the_file(lake):
    return Path(lake, "views.sql").read_text()


def once(read, script=of_the_manifest):
    """`read`, which is not called again for a lake that has the same of both."""
    known = {}

    @wraps(read)
    def remembering(lake):
        sql = re.sub(r"(?m)^-- .*\n", "", script(lake))
        digest = hashlib.sha1(sql.encode())
        for path in sorted(set(re.findall(r"data/\w+/[\w.]+", sql))):
            digest.update(Path(lake, path).read_bytes())
        if (key := digest.digest()) not in known:
            known[key] = read(lake)
        return known[key]

    return remembering
