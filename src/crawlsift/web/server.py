"""The live pages on loopback, with no Airflow."""

import secrets
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from crawlsift.errors import UsageError
from crawlsift.web.app import Access, make_app

_HOST, _LAKE = "127.0.0.1", "lake"


def serve(lake: str, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C. Any user of the machine and any site in its browser can reach loopback, so the
    address holds a secret. A cookie would not do: browsers send it to every port of a host."""
    secret = secrets.token_urlsafe(24)
    app = FastAPI(openapi_url=None)
    app.mount(f"/{secret}", make_app(lambda: Access({_LAKE: lake})))
    try:
        listening = socket.create_server((_HOST, port))
    except OSError as error:
        raise UsageError(f"Cannot use port {port}: {error.strerror}. Leave out --port.") from None
    with listening:
        announce(f"http://{_HOST}:{listening.getsockname()[1]}/{secret}/{_LAKE}/review")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listening])
