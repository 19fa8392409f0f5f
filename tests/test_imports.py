"""No worker thread is the first to import a library, which two at once can leave half made."""

import json
import subprocess
import sys

import pytest
from lakes import templated_texts, write_crawl

WATCHED = """
import sys, threading

late = set()

class Watcher:
    def find_spec(self, name, path=None, target=None):
        if threading.current_thread() is not threading.main_thread() and "." not in name:
            late.add(name)

sys.meta_path.insert(0, Watcher())
import crawlsift

{}
print(sorted(late.intersection(sys.modules) - sys.stdlib_module_names))
"""
RUNS = [
    "crawlsift.ingest('lake', 'a', 'b', preset='web', threads=3)",
    "crawlsift.ingest('lake', settings={'seed': 2, 'trim': 'lines'}, threads=3)",
    "crawlsift.export('lake', 'out', format='same', threads=3)",
    "crawlsift.check('lake', threads=3)",
    "crawlsift.dedupe(['a', 'b'], output='clean', threads=3)",
]


@pytest.mark.slow
def test_threads_find_every_library_imported(tmp_path):
    write_crawl(tmp_path / "a", templated_texts(1, 60), 3)
    write_crawl(tmp_path / "b", templated_texts(2, 60), 2)
    (tmp_path / "b/c.jsonl").write_text(json.dumps({"text": "oak" * 700_000}))
    (tmp_path / "b/d.csv").write_text(f"text\n{'elm' * 700_000}")
    (tmp_path / "b/e.warc").write_text("")
    for run in RUNS:
        command = [sys.executable, "-c", WATCHED.format(run)]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert ran.stdout == "[]\n", (run, ran.stderr)
