"""The HTTP server. It has its own thread and reads finished snapshots, so no client holds up the feed."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from streamfit.errors import UsageError
from streamfit.inference.snapshot import Snapshot
from streamfit.limits import MAX_SERIES_NAME
from streamfit.sources.live.access import TOKEN_VARIABLE, Access, bind
from streamfit.sources.live.serving import running
from streamfit.views.web.board import Shown, board, problems
from streamfit.views.web.finding import Query
from streamfit.views.web.metrics import CONTENT_TYPE, metrics

REST_PER_WORK = 4
JSON = "application/json"


@contextmanager
def serve(host: str, port: int, shown: Shown) -> Iterator[str]:
    """Serves until the block ends, and gives the URL to open."""
    with bind(host, port) as listener:
        ip, port = listener.getsockname()[:2]
        access = Access.of(host, ip)
        # A request holds a series' name and a search, at up to 12 bytes a character.
        with running(application(access, shown), listener, max_line_size=32 * MAX_SERIES_NAME):
            yield access.url(port)


def application(access: Access, shown: Shown) -> web.Application:
    html, policy = _page()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not access.knows_host(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="This server answers only to localhost and loopback addresses.\n")
        if not access.admits(request.headers.get("Authorization", ""), request.query.get("token", "")):
            raise web.HTTPUnauthorized(
                headers={"WWW-Authenticate": "Bearer"},
                text="Add ?token=TOKEN to the address, or send the header Authorization: Bearer TOKEN.\n"
                f"The token is in {TOKEN_VARIABLE}, or else streamfit printed it when it started.\n",
            )
        return await handler(request)

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(
            {
                "Cache-Control": "no-store",
                "Content-Security-Policy": policy,
                "Cross-Origin-Resource-Policy": "same-origin",
                "Referrer-Policy": "no-referrer",
                "X-Content-Type-Options": "nosniff",
            }
        )

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html")

    async def view(request: web.Request) -> web.Response:
        try:
            query = Query.parse(request.query)
        except UsageError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        return _json(board(shown, query))

    async def health(_: web.Request) -> web.Response:
        age, found = round(time.monotonic() - shown.taken_at, 3), problems(shown)
        report = {
            "status": "failing" if found else "ok",
            "report_age": age,
            "series": len(shown.snapshot.series),
        }
        return _json(report | {"problems": found} if found else report, 503 if found else 200)

    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", page)
    app.router.add_get("/api/view", view)
    app.router.add_get("/api/fits", _Export(shown, _records, JSON).answer)
    app.router.add_get("/metrics", _Export(shown, metrics, CONTENT_TYPE).answer)
    app.router.add_get("/healthz", health)
    return app


class _Export:
    """An answer about every series, made once for all who ask.

    Making it competes with the feed for the interpreter, so a costly one is kept for a while.
    """

    def __init__(self, shown: Shown, render: Callable[[Snapshot], bytes], kind: str) -> None:
        self._shown, self._render, self._kind = shown, render, kind
        self._lock = asyncio.Lock()
        self._snapshot: Snapshot | None = None
        self._body, self._kept_until = b"", 0.0

    async def answer(self, _: web.Request) -> web.Response:
        async with self._lock:
            if self._shown.snapshot is not self._snapshot and time.monotonic() >= self._kept_until:
                await asyncio.to_thread(self._renew)
        return web.Response(body=self._body, headers={"Content-Type": self._kind})

    def _renew(self) -> None:
        snapshot, began = self._shown.snapshot, time.thread_time()
        self._body, self._snapshot = self._render(snapshot), snapshot
        self._kept_until = time.monotonic() + REST_PER_WORK * (time.thread_time() - began)


def _records(snapshot: Snapshot) -> bytes:
    # One at a time, since a single call would keep the interpreter from the feed until it was done.
    records = (msgspec.json.encode(series.to_dict() | {"time": snapshot.time}) for series in snapshot.series)
    return b"[" + b",\n".join(records) + b"]\n"


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type=JSON)


def _page() -> tuple[str, str]:
    """The page in one piece, and the policy that lets it run its own code and reach this server alone."""
    html, style, *scripts = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css", "chart.js", "page.js")
    )
    policy = "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    for tag, code in (("style", style), ("script", "\n".join(scripts))):
        html = html.replace(f"</{tag}>", f"{code}</{tag}>")
        policy += f"; {tag}-src 'sha256-{b64encode(sha256(code.encode()).digest()).decode()}'"
    return html, policy
