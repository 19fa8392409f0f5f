"""Chromium, with a note of every console error and every request that leaves the page's origin."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from programs import program


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium-headless-shell"),
            args=[
                "--disable-gpu",
                "--disable-quic",
                "--no-proxy-server",
                # Stopping requests through Playwright would turn off the cache that Back needs.
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
        yield browser
        browser.close()


@contextmanager
def plain_tab(browser, **options):
    # Left to itself, Playwright forces the light theme on every frame.
    options |= {"viewport": {"width": 1280, "height": 800}, "color_scheme": "null"}
    with browser.new_context(**options) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@contextmanager
def watched_tab(browser, origin, **options):
    """Requests to anywhere else are stopped, and fail the test at its end."""
    errors = []

    def watch(request):
        if not request.url.startswith((origin, "data:", "blob:")):
            errors.append(f"request to {request.url}")

    def note(message):
        if message.type == "error":
            errors.append(f"console: {message.text} ({message.location['url']})")

    with plain_tab(browser, **options) as tab:
        tab.context.on("request", watch)
        tab.on("console", note)
        tab.on("pageerror", lambda error: errors.append(f"script: {error}"))
        tab.on("dialog", lambda dialog: (errors.append("a dialog"), dialog.dismiss()))
        yield tab
    assert not errors, errors


def is_dark(frame):
    colour = frame.evaluate("getComputedStyle(document.body).backgroundColor")
    assert colour.startswith("rgb("), "the stylesheet was not applied"
    return int(colour.removeprefix("rgb(").split(",")[0]) < 128


def fits_its_width(frame):
    """Neither the page nor any card of it is wider than its room."""
    return frame.evaluate(
        """[document.documentElement, ...document.querySelectorAll('.card, .tile, .scroll')]
            .every(box => box.scrollWidth <= box.clientWidth + 1)"""
    )
