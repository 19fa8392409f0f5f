"""The live pages as an ASGI app. Whoever mounts it says which lakes a visitor may read."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.sketches import KEYS
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.pipeline.publish.history import runs_of
from crawlsift.sketches.expression import parse
from crawlsift.storage.opening import open_folder
from crawlsift.tools.overlap.overlap import size_of
from crawlsift.web import lookups, playground
from crawlsift.web.excerpts import excerpt, passage_in
from crawlsift.web.rendering import POLICY, render
from crawlsift.web.report import report_of
from crawlsift.web.review import Choice, pairs
from crawlsift.web.snapshot import Row, Snapshot

_MOST_FORM_BYTES = 4_000_000
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# A browser does not post again by itself, so Back can show such a page only from its own cache.
# It does so only while the login's cookie is the same.
_POSTED = {"Cache-Control": "private, no-cache", "Vary": "Cookie"}


class Access(NamedTuple):
    readable: Mapping[str, str]
    """The locations of the lakes that this visitor may read, by name."""
    some_withheld: bool = False


class _NoLakeYetError(CrawlsiftError):
    pass


class _WithheldError(HTTPException):
    """The visitor is known, and lacks the right."""


def make_app(access: Callable[..., Access], login: str = "/") -> FastAPI:
    """`access` is a dependency, which raises an HTTPException for a visitor who is not known.

    Such a one is pointed to `login`, which is told in `next` where to lead back to.
    """

    def admit(request: Request, granted: Annotated[Access, Depends(access)]) -> None:
        name = request.path_params.get("lake")
        if name not in granted.readable and (name or not granted.readable):
            if granted.some_withheld:
                raise _WithheldError(403)
            if name:
                raise HTTPException(404, f"No lake is called {name!r}.")
        request.state.lakes = granted.readable

    # With no schema there are no /docs either, which an app's dependencies would not guard.
    app = FastAPI(dependencies=[Depends(admit)], openapi_url=None)
    app.state.login = login
    app.include_router(router)
    for kind in (HTTPException, RequestValidationError, CrawlsiftError, OSError):
        app.add_exception_handler(kind, _error_page)
    return app


router = APIRouter()


def _page(request: Request, page: str, status: int = 200, **values: Any) -> Response:
    name = request.path_params.get("lake")
    lakes = getattr(request.state, "lakes", {})
    frame = {"page": page, "lakes": lakes, "lake_name": name if name in lakes else None}
    body = render(f"pages/{page}.html", live=True, **{"crawl": None} | frame | values)
    headers = _HEADERS | _POSTED if request.method == "POST" else _HEADERS
    return Response(body, status, headers, "text/html")


def _error_page(request: Request, error: Exception) -> Response:
    status, title, message, login = 503, "The lake cannot be read", str(error), None
    if isinstance(error, _WithheldError):
        status, title = 403, "No access"
        message = "These pages need a login that may read the lake's dedup DAG."
    elif isinstance(error, HTTPException) and error.status_code in (401, 403):
        status, title = error.status_code, "Log in first"
        message = "These pages need an Airflow login. If you had one, its session has ended."
        here = request.url.path + f"?{request.url.query}" * bool(request.url.query)
        login = f"{request.app.state.login}?{urlencode({'next': here})}"
    elif isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
        title = "Not found" if status == 404 else "That does not work"
    elif isinstance(error, _NoLakeYetError):
        status, title = 200, "The lake has not been made yet"
        message = (
            f"The first run of its ingest DAG makes it at {error}, which this server must see."
        )
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, title, message = 400, "A wrong address", f"{first['loc'][-1]}: {first['msg']}."
    elif isinstance(error, UsageError):
        status, title = 400, "That does not work"
    return _page(request, "error", status, title=title, message=message, login=login)


def _snapshot(request: Request, lake: str) -> Snapshot:
    location = request.state.lakes[lake]
    if not Lake(folder := open_folder(location)).exists():
        raise _NoLakeYetError(folder.url)
    import_libraries()  # each request has a thread of its own
    return Snapshot(location)


async def _form(request: Request) -> dict[str, str]:
    """A pasted text is too long for an address, so its form is posted. That changes nothing."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_FORM_BYTES:
            raise HTTPException(413, "The text is too long for this page. Use the command line.")
    fields = dict(request.query_params) | dict(parse_qsl(body.decode(errors="replace")))
    return {name: value.replace("\r\n", "\n") for name, value in fields.items()}


Shown = Annotated[Snapshot, Depends(_snapshot)]
Form = Annotated[dict[str, str], Depends(_form)]
RowNumber = Annotated[int, Query(ge=0, lt=2**53)]


@router.get("/")
def home(request: Request) -> Response:
    lakes = request.state.lakes
    if len(lakes) == 1:
        return Response(status_code=307, headers=_HEADERS | {"Location": f"{next(iter(lakes))}/"})
    return _page(request, "lakes", found={name: lookups.totals(at) for name, at in lakes.items()})


@router.get("/{lake}/")
def overview(request: Request, shown: Shown) -> Response:
    return _page(request, "overview", lake=shown)


@router.get("/{lake}/overlap")
def overlap(request: Request, shown: Shown, by: str = "text", expression: str = "") -> Response:
    if by not in KEYS:
        raise HTTPException(404, f"There is no key {by!r}. Count by {', '.join(KEYS)}.")

    def counted() -> Row:
        size = size_of(shown.lake, shown.published, expression, by)
        return size | {"parsed": parse(expression, shown.names)}

    answer = _answered(expression.strip(), counted)
    return _page(request, "overlap", lake=shown, by=by, expression=expression, **answer)


@router.get("/{lake}/similarity")
def similarity(request: Request, shown: Shown) -> Response:
    return _page(request, "similarity", lake=shown)


@router.get("/{lake}/clusters")
def clusters(request: Request, shown: Shown) -> Response:
    return _page(request, "clusters", lake=shown)


@router.get("/{lake}/settings")
def settings(request: Request, shown: Shown) -> Response:
    return _page(request, "settings", lake=shown)


@router.get("/{lake}/crawl")
def crawl(request: Request, shown: Shown, name: str) -> Response:
    refused = (row["crawl"] for row in shown.work["refused"])
    if name not in {*shown.names, *shown.work["pending"], *shown.work["failed"], *refused}:
        raise HTTPException(404, f"The lake has no crawl called {name!r}.")
    return _page(request, "crawl", lake=shown, crawl=name)


@router.get("/{lake}/review")
def review(request: Request, shown: Shown, choice: Annotated[Choice, Query()]) -> Response:
    if choice.crawl and choice.crawl not in shown.names:
        raise HTTPException(404, f"The lake has no crawl called {choice.crawl!r}.")
    return _page(request, "review", lake=shown, **pairs(shown, choice))


@router.get("/{lake}/runs")
def runs(request: Request, shown: Shown) -> Response:
    decided = request.query_params.getlist("decided")
    history = runs_of(shown.lake, shown.published)
    return _page(request, "runs", lake=shown, decided=decided, history=history)


@router.get("/{lake}/document")
def document(
    request: Request,
    shown: Shown,
    crawl: str,
    file: str,
    row: RowNumber,
    whole: bool = False,
    start: RowNumber | None = None,
    cut_crawl: str = "",
    cut_file: str = "",
    cut_row: RowNumber = 0,
    cut_start: RowNumber = 0,
) -> Response:
    """The `cut_` values name a cut of another document, whose text is to be marked in this one."""
    found, marks = lookups.with_text(shown, _found(shown, crawl, file, row)), []
    for cut in _found(shown, cut_crawl, cut_file, cut_row)["cuts"] if cut_crawl else ():
        if cut["start"] == cut_start:
            by_lines = shown.settings.trim == "lines"
            marks = passage_in(found["text"], found["cuts"], cut["text"], by_lines)
    this = {name: value for name, value in request.query_params.items() if name != "start"}
    part = excerpt(found["parts"], found["cuts"], marks, start)
    return _page(request, "document", lake=shown, found=found, whole=whole, excerpt=part, this=this)


@router.get("/{lake}/cluster")
def cluster(
    request: Request,
    shown: Shown,
    crawl: str,
    file: str,
    row: RowNumber,
    page: Annotated[int, Query(ge=1, lt=2**40)] = 1,
) -> Response:
    kept = _found(shown, crawl, file, row)
    if kept["kept_crawl"] is not None:
        kept = _found(shown, kept["kept_crawl"], kept["kept_file"], kept["kept_row"])
    if kept["status"] != "kept":
        raise HTTPException(404, f"That row is {kept['status']}, so it is in no cluster.")
    return _page(request, "cluster", lake=shown, kept=kept, **lookups.members(shown, kept, page))


@router.api_route("/{lake}/search", methods=["GET", "POST"])
def search(request: Request, shown: Shown, form: Form) -> Response:
    text, wanted = form.get("text", ""), form.get("find", "").strip()
    answer = _answered(text, lambda: lookups.similar(shown, text))
    named = lookups.named(shown, wanted) if wanted else None
    response = _page(request, "search", lake=shown, text=text, wanted=wanted, named=named, **answer)
    if not text:
        response.background = BackgroundTask(lookups.prepare_search, shown)
    return response


@router.api_route("/{lake}/playground", methods=["GET", "POST"])
def play(
    request: Request, shown: Shown, form: Form, crawl: str = "", file: str = "", row: RowNumber = 0
) -> Response:
    typed_in = [form.get("a", ""), form.get("b", "")] if request.method == "POST" else None
    pair = lookups.pair_of(shown, _found(shown, crawl, file, row)) if crawl else None
    texts = typed_in or (pair.texts if pair else [form.get("a", ""), form.get("b", "")])
    is_asked = any(texts) or bool(pair or typed_in)
    answer = _answered(is_asked, lambda: playground.walk_through(shown, texts, pair))
    answer["origin"] = {"crawl": crawl, "file": file, "row": row} if pair else {}
    typed = [text[: playground.MOST_CHARACTERS + 1] for text in texts] if is_asked else None
    response = _page(request, "playground", lake=shown, texts=typed or playground.EXAMPLE, **answer)
    if not is_asked:
        response.background = BackgroundTask(playground.prepare, shown)
    return response


@router.get("/{lake}/report.html")
def download(lake: str, shown: Shown) -> Response:
    saved = {"Content-Disposition": f'attachment; filename="crawlsift-{lake}.html"'}
    return Response(report_of(shown), headers=_HEADERS | saved, media_type="text/html")


def _answered(asked: object, answer: Callable[[], Any]) -> Row:
    """A wrong question is explained under its form, which keeps what was typed."""
    try:
        return {"answer": answer() if asked else None, "problem": None}
    except UsageError as error:
        return {"answer": None, "problem": str(error)}


def _found(shown: Snapshot, crawl: str, file: str, row: int) -> Row:
    if found := lookups.document(shown, crawl, file, row):
        return found
    raise HTTPException(404, f"The published lake has no row {row} of {file!r} in {crawl!r}.")
