from contextlib import ExitStack
from typing import Annotated

import typer

from crawlsift.cli import options
from crawlsift.cli.output import progress_bars

PANEL = options.ASK


def review(
    location: Annotated[
        str, typer.Argument(metavar="LAKE|OUT", help="A lake, or what `dedupe --dropped` wrote.")
    ],
    port: Annotated[
        int, typer.Option(min=0, max=65_535, metavar="N", help="By default, any that is free.")
    ] = 0,
) -> None:
    """Read the drops beside their witnesses, in a browser on this machine.

    Example: `crawlsift review clean`
    """
    from crawlsift.operations.review import lake_to_review
    from crawlsift.web.server import serve

    def announce(url: str) -> None:
        print(f"Open {url}\nOnly this address works, on this machine. Ctrl-C stops it.", flush=True)

    with ExitStack() as stack:
        with progress_bars() as progress:
            lake = stack.enter_context(lake_to_review(location, progress))
        serve(lake, port, announce)
