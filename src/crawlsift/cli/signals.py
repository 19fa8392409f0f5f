"""Ctrl-C and `kill`: the program cleans up, and exits with 128 plus the signal's number."""

import signal
import sys
from collections.abc import Callable


class _Interrupt(KeyboardInterrupt):
    """Once its base class has left an `eval`, Python dies of SIGINT at exit, even if it was caught.

    Defining a named tuple calls `eval`.
    """


def _interrupt_next_call(_frame: object, event: str, _argument: object) -> None:
    if event == "call":
        raise _Interrupt  # which also unsets this as the profile function


def run_until_signal(main: Callable[[], None]) -> None:
    received, is_running, show_unraisable = 0, True, sys.unraisablehook

    def on_signal(number: int, _: object) -> None:
        nonlocal received
        received = number
        raise _Interrupt

    def on_unraisable(error: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised in a finalizer, of which numba runs thousands."""
        if not received:  # afterwards, half-made objects fail in theirs
            show_unraisable(error)
        elif is_running and error.exc_type is _Interrupt:
            sys.setprofile(_interrupt_next_call)

    sys.unraisablehook = on_unraisable
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, on_signal)
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:  # or temporary files would stay behind
        signal.signal(signal.SIGTERM, on_signal)
    try:
        main()
    except BaseException:
        # DuckDB and numba turn Ctrl-C into errors of their own.
        if not received:
            raise
        sys.exit(128 + received)
    finally:
        is_running = False
