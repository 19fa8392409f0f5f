"""What happens when a kernel is not in the cache. It imports no compiler, so any run may set it."""

from collections.abc import Callable

watchers: list[Callable[[str], bool]] = []
"""Each is told the module of such a kernel, and says whether another process is still at it."""
