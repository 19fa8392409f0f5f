"""Named sets of settings. The docs give the measurements behind each."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "web": dict(boilerplate="ignore"),
    "gpt3": dict(analyzer="whitespace", shingle_size=1, num_hashes=10, bands=1, rows=10),
    "fineweb": dict(shingle_size=5, num_hashes=112, bands=14, rows=8, scope="crawl"),
    "curator": dict(token_level="char", shingle_size=24, num_hashes=260, bands=20, rows=13),
    "milvus": dict(shingle_size=3, num_hashes=256, bands=128, rows=2, seed=1234),
}
