"""The review app's server. It listens on loopback, and all its paths begin with a token."""

import asyncio
import logging
import re
import secrets
import socket
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, FiniteFloat, NonNegativeInt

from gaze.core.errors import InputError
from gaze.core.geometry import Place
from gaze.core.util.values import dumps
from gaze.review import pictures
from gaze.review.desk import Action, Desk, scan_reader
from gaze.review.edits import RefusedError
from gaze.review.log import reader_named
from gaze.review.study import ReaderStudy

_ASSETS = {each.name: each for each in Path(__file__).with_name("assets").iterdir()}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
"""Any port will do, as a reader may come through an SSH tunnel."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_log = logging.getLogger(__name__)


class _Query(BaseModel):
    reader: str
    case: NonNegativeInt = 0
    image: NonNegativeInt = 0
    plane: str | None = None
    slice: NonNegativeInt | None = None
    frame: NonNegativeInt | None = None
    low: FiniteFloat = 0
    high: FiniteFloat = 0
    draft: bool = False


def make_app(study: ReaderStudy, token: str) -> web.Application:
    desk_of = cache(partial(Desk, study, scans=scan_reader()))

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host, given = request.headers.get("Host", ""), request.path.strip("/").partition("/")[0]
        # A browser names the origin of every request that could change something.
        origin = request.headers.get("Origin", f"http://{host}" if request.method == "GET" else "")
        is_own = _OWN_HOST.fullmatch(host) and origin == f"http://{host}"
        if not (is_own and secrets.compare_digest(given.encode(errors="replace"), token.encode())):
            raise web.HTTPForbidden(text="Open the link that `gaze review` printed.")
        return await handler(request)

    async def asset(request: web.Request) -> web.Response:
        if (file := _ASSETS.get(request.match_info["name"] or "index.html")) is None:
            raise web.HTTPNotFound
        return web.Response(text=file.read_text("utf-8"), content_type=_TYPES[file.suffix])

    async def api(request: web.Request) -> web.Response:
        try:
            query, body = _Query.model_validate(dict(request.query)), await request.read()
            if (reader := reader_named(query.reader)) is None:
                raise RefusedError("Give a name of up to 40 letters.")
            name = request.match_info.get("name", "action")
            return await asyncio.to_thread(_reply, desk_of(reader), name, query, body)
        except RefusedError as error:
            raise web.HTTPConflict(text=str(error)) from None
        except (InputError, OSError) as error:
            # Its message may name a file or a case, so only the terminal gets it.
            _log.warning("A reader's request failed: %s", error)
            text = "That failed. The terminal in which `gaze review` runs says why."
            raise web.HTTPUnprocessableEntity(text=text) from None
        except (ValueError, LookupError):
            raise web.HTTPBadRequest(text="The request is not valid.") from None

    async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/{token}/api/{name:worklist|case|picture|shapes}", api)
    app.router.add_post("/{token}/api/action", api)
    app.router.add_get("/{token}/{name:[^/]*}", asset)
    return app


def _reply(desk: Desk, name: str, query: _Query, body: bytes) -> web.Response:
    case = desk.cases[query.case]
    if name == "picture":
        place = Place(query.image, query.plane, query.slice, query.frame)
        levels = (query.low, query.high) if query.low < query.high else None
        data, kind = pictures.picture(desk.scans(case), place, levels, query.draft)
        return web.Response(body=data, content_type=kind)
    replies: dict[str, Callable[[], object]] = {
        "worklist": desk.worklist,
        "case": lambda: desk.opened(case),
        "shapes": lambda: desk.shapes(case, query.image, query.plane),
        "action": lambda: desk.act(case, Action.model_validate_json(body)),
    }
    return web.Response(body=dumps(replies[name]()), content_type="application/json")


def serve(study: ReaderStudy, port: int, announce: Callable[[str], None]) -> None:
    """Serve the app until the process is told to stop. `announce` is given the link."""
    token, listener = secrets.token_urlsafe(24), socket.create_server(("127.0.0.1", port))
    app, link = make_app(study, token), f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
    web.run_app(
        app, sock=listener, shutdown_timeout=5, access_log=None, print=lambda _: announce(link)
    )
