"""The kernels compiled afresh for older processors, and their Unicode tables."""

import os
import platform
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from crawlsift.text import unicode
from scripts import unicode_tables

ROOT = Path(__file__).parents[2]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+bmi,+bmi2,+popcnt"}
CPU_INFO = Path("/proc/cpuinfo")
has_avx2 = platform.machine() == "x86_64" and CPU_INFO.exists() and "avx2" in CPU_INFO.read_text()
needs_avx2 = pytest.mark.skipif(not has_avx2, reason="runs AVX2 code")

INSTRUCTIONS = """
import pyarrow as pa
from crawlsift.minhash import sets, signing
from crawlsift.text import normalizing, tokenizing
from crawlsift.text import options
texts = pa.array(["oak"])
signing.sign(texts, options.TextOptions())
sets.jaccard(texts, texts, options.TextOptions())
for kernel, wanted in [
    (normalizing.normalize, "vpshufb"),
    (tokenizing.tokenize, "vpcmpeqb"),
    (signing.take_minima, "vpmulld"),
    (signing.take_minima, "vpminud"),
    (sets._compare_pairs, "vpcmpeqq"),
]:
    assert wanted in kernel.inspect_asm(kernel.signatures[0]), (kernel, wanted)
"""


def run(arguments, environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def assert_same_bits(environment):
    tests = [
        "tests/minhash",
        "tests/text/test_kernel_agrees.py",
        "tests/text/test_arbitrary_bytes.py",
    ]
    chosen = "pinned or tricky or every_length or table or cannot_decode"
    run(["-m", "pytest", *tests, "-k", chosen], environment)


def test_a_processor_without_wide_vectors_gives_the_same_bits(tmp_path):
    assert_same_bits({"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)})


@needs_avx2
def test_avx2_vectorizes_the_inner_loops_and_gives_the_same_bits(tmp_path):
    environment = AVX2 | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run(["-c", INSTRUCTIONS], environment)  # first, since a cached kernel shows no instructions
    assert_same_bits(environment)


@pytest.mark.skipif(unicodedata.unidata_version != "14.0.0", reason="needs Unicode 14")
def test_the_shipped_tables_are_what_the_script_generates():
    generated = unicode_tables.generate()
    with np.load(unicode.TABLE_FILE) as shipped:
        assert set(shipped) == set(generated)
        for name, table in generated.items():
            assert np.array_equal(shipped[name], table), name


def test_a_read_only_install_keeps_its_kernels_in_the_temporary_folder(tmp_path):
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    use = "from crawlsift.minhash.sets import table_size as size; assert size(3) == 16; "
    for outcome in ("cache_misses", "cache_hits"):
        run(["-c", f"{use} assert size.stats.{outcome}"], nowhere | {"TMPDIR": str(tmp_path)})


def test_cached_kernels_load_without_the_rest_of_the_compiler(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    use = "import sys; from crawlsift.minhash.sets import table_size; assert table_size(3) == 16; "
    run(["-c", use + "assert 'numba.np.arraymath' in sys.modules"], cache)
    run(["-c", use + "assert 'numba.np.arraymath' not in sys.modules"], cache)
