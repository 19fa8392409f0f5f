"""Settings of Python and the allocators, for a process that does nothing but crawlsift's work."""

import gc
import os
import sys
from functools import cache


@cache
def tune_process() -> None:
    """Some of it works only before NumPy and Arrow are imported."""
    # No stage does linear algebra, and the threads that NumPy starts for it spin on our cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's allocator would hand back each batch's pages, for the system to clear them again.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "5000")
    # Huge pages are cleared whole and our buffers fill few of them: it shows in system time.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    _keep_freed_memory()
    # A thread that comes back from compiled code would wait this long for one that runs Python.
    sys.setswitchinterval(0.0005)
    # Most objects are those of imported modules, which the collector would scan over and over.
    gc.set_threshold(200_000, 20, 100)


def _keep_freed_memory() -> None:
    """glibc would hand back each of NumPy's large arrays, and give every thread its own heap."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold, most_arenas = -1, -3, -8
        mallopt(trim_threshold, 64 << 20)
        # With no mappings at all, a large crawl takes a quarter more memory.
        mallopt(mmap_threshold, 16 << 20)
        mallopt(most_arenas, 1)
