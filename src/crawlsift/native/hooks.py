"""Functions that a kernel calls without knowing which: the first argument's class chooses.

The kernel is compiled, and cached, once for each such class, so the choice costs nothing.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from crawlsift.native.compiling import INLINED, F


def implements(hook: Callable[..., Any], *kinds: type) -> Callable[[F], F]:
    """Use this function for `hook` where its first argument is one of these named tuples."""

    def register(function: F) -> F:
        def choose(first: Any, *others: Any) -> F | None:
            return function if getattr(first, "instance_class", None) in kinds else None

        overload(hook, jit_options=INLINED, strict=False)(choose)
        return function

    return register


def keeps_default(hook: Callable[..., Any], *kinds: type) -> None:
    """Use the hook's own body for these named tuples."""
    implements(hook, *kinds)(hook)
