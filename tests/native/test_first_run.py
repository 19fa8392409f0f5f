"""What a second process compiles is what the run asks for, and a read-only install has a cache."""

import json
import os
import subprocess
import sys

import pytest

from crawlsift.native import compiling

SIGNATURES = """
import gc, json, pyarrow, crawlsift
from numba.extending import is_jitted
from crawlsift.settings import Settings
from crawlsift.pipeline.first_run import _THEIRS
from crawlsift.pipeline.precompile import precompile

def loaded():
    kernels = (k for k in gc.get_objects() if is_jitted(k) and k.stats.cache_path)
    return sorted(f"{k.__name__}{s}" for k in kernels if k.__module__.endswith(_THEIRS)
        for s in k.signatures)

precompile(Settings())
ahead, page = loaded(), " ".join(map(str, range(99)))
assert len(crawlsift.dedupe(pyarrow.table({"text": [page, page + " end"]}))) == 1
print(json.dumps([ahead, loaded()]))
"""


def test_a_run_needs_no_other_types_than_were_compiled_ahead():
    ahead, after = json.loads(subprocess.check_output([sys.executable, "-c", SIGNATURES]))
    assert ahead == after and len(ahead) >= 7


def test_the_cache_of_last_resort_is_the_users_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    own = tmp_path / f"crawlsift-kernels-{os.getuid()}"
    assert compiling._temporary_cache.__wrapped__() == str(own)
    own.chmod(0o777)
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert compiling._temporary_cache.__wrapped__() != str(own)
