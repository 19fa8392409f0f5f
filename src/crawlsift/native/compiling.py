"""How functions are compiled, and how the code is kept on disk for the next process."""

import atexit
import os
import shutil
import stat
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import Compiler

from crawlsift.native import cold
from crawlsift.native.sources import sources_digest

F = TypeVar("F", bound=Callable[..., Any])


def _private(module: str, name: str) -> Any:
    """Something that numba does not promise to keep, or None. All that it buys is speed."""
    with suppress(ImportError, AttributeError):
        return attrgetter(name)(import_module(f"numba.core.{module}"))
    return None


_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Without numba's runtime a function cannot allocate, and pays for no reference counts.
_NO_RUNTIME = {"_nrt": False} if _private("cpu", "CPUTargetOptions._nrt") else {}
_start_runtime = _private("runtime", "rtsys.initialize")


class _Unoptimized(Compiler):  # type: ignore[misc]
    """Each kernel optimizes its own copy of what it calls. Doing that at every level of calls as
    well takes an eighth of a first run's compiling, and gains nothing."""

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        library = library or target.codegen().create_library("helper")
        library._optimize_final_module = lambda: None
        super().__init__(typing, target, library, *others)


_HELPER = _OPTIONS | _NO_RUNTIME | {"no_cpython_wrapper": True, "pipeline_class": _Unoptimized}
INLINED = _HELPER | {"forceinline": True}


def _load_lightly(compiled: Any, allocates: bool) -> None:
    """Before it loads a cached kernel, numba imports all that it could compile, SciPy included.

    That takes longer than signing a hundred megabytes, and the kernel needs none of it.
    """
    cache = getattr(compiled, "_cache", None)
    load: Any = getattr(cache, "_load_overload", None)

    def load_overload(signature: Any, context: Any) -> Any:
        if allocates:
            _start_runtime(context)
        while (found := attempt(signature, context)) is None:
            if not any(watch(compiled.__module__) for watch in list(cold.watchers)):
                return attempt(signature, context)
            time.sleep(0.05)
        return found

    def attempt(signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return load(signature, context)
        return None

    if cache and load and _start_runtime and _NO_RUNTIME:
        cache.load_overload = load_overload


@cache
def _temporary_cache() -> str:
    """Loading a kernel runs its file, so no other user may be able to write there."""
    folder = Path(tempfile.gettempdir(), f"crawlsift-kernels-{os.getuid()}")
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700:
            return str(folder)
    warnings.warn(
        f"{folder} is not yours alone, so every run has to compile. Set NUMBA_CACHE_DIR to a "
        "folder that you can write to.",
        stacklevel=1,
    )
    passing = tempfile.mkdtemp(prefix="crawlsift-")
    atexit.register(shutil.rmtree, passing, ignore_errors=True)
    return passing


def _cached(function: F, allocates: bool) -> F:
    # numba watches a kernel's own file only, and would go on running an old callee. It names
    # the cache's files after the function.
    function.__qualname__ += f"_{sources_digest(function.__module__)}"
    options = _OPTIONS if allocates else _OPTIONS | _NO_RUNTIME
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's home is writable.
        numba.config.CACHE_DIR = _temporary_cache()
        compiled = numba.njit(cache=True, **options)(function)
    _load_lightly(compiled, allocates)
    return cast(F, compiled)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and must not allocate."""
    return _cached(function, allocates=False)


def allocating_kernel(function: F) -> F:
    """Compile a function that Python calls, which releases the GIL and may make arrays."""
    return _cached(function, allocates=True)


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, numba.njit(**_HELPER)(function))


def inlined(function: F) -> F:
    """Compile a function into each of its callers."""
    return cast(F, numba.njit(**INLINED)(function))
