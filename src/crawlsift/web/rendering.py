"""The templates' environment, and the content security policy that goes with every page."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from crawlsift.lake.sketches import KEYS
from crawlsift.minhash import banding
from crawlsift.settings import Settings
from crawlsift.web import charts, formats
from crawlsift.web.excerpts import PAGE_CHARACTERS
from crawlsift.web.snapshot import LISTED, OUTCOMES, STAGES

_STYLE, _SCRIPT = (
    files(__package__).joinpath(name).read_text(encoding="utf-8")
    for name in ("style.css", "live.js")
)


def _allowing(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


# No page loads anything or runs any script but ours, so markup that slipped through could not.
POLICY = (
    f"default-src 'none'; style-src {_allowing(_STYLE)}; script-src {_allowing(_SCRIPT)}; "
    "img-src data:; base-uri 'none'; form-action 'self'"
)
_FILTERS = (
    "clipped",
    "count",
    "counted",
    "duration",
    "grouped",
    "moment",
    "share",
    "side_by_side",
    "similarity",
    "size",
    "told_apart",
)
_NOUNS = dict(zip(KEYS, ("distinct text", "URL", "host", "cluster"), strict=True))


def render(template: str, *, live: bool, **values: Any) -> bytes:
    """A `live` page is served, and may link to others; the report stands alone."""
    return _environment(live).get_template(template).render(values).encode(errors="replace")


@cache
def _environment(live: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("crawlsift.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {name: getattr(formats, name) for name in _FILTERS}
    environment.filters["chance"] = banding.percent
    environment.tests["web_url"] = formats.is_web_url
    environment.globals |= dict(
        live=live,
        zip=zip,
        charts=charts,
        address=formats.address,
        interval=formats.interval,
        style=Markup(_STYLE),
        script=Markup(_SCRIPT),
        policy=POLICY,
        OUTCOMES=OUTCOMES,
        LISTED=LISTED,
        PAGE_CHARACTERS=PAGE_CHARACTERS,
        STAGES=STAGES,
        NOUNS=_NOUNS,
        SETTINGS=Settings.model_fields,
        DEFAULTS=Settings().model_dump(mode="json"),
    )
    return environment
