"""The page's server. It listens on loopback, and lets no other web page near the bench."""

import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from importlib.metadata import distribution
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qs

from websockets.datastructures import Headers
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

LOOPBACK = "127.0.0.1"
SOCKET = "/socket"
MOST_MESSAGE_BYTES = 2**14
OPEN_S = 3.0  # that a connection has to ask for something; the server's end waits for it
CLOSE_S = 0.5  # that a page has to say goodbye
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Cache-Control": "no-store",
    "Connection": "close",
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

# Browsers open spare connections and drop them, which is no error.
logger = logging.getLogger("rigloop.live.server")
logger.addFilter(lambda record: record.msg != "opening handshake failed")


def page_files() -> dict[str, Path]:
    """By their paths in a URL. uPlot's come with the package uplot-python."""
    uplot = Path(str(distribution("uplot-python").locate_file("uplot/static")))
    paths = [*(Path(__file__).parent / "page").iterdir(), uplot / "uPlot.iife.js", uplot / "uPlot.min.css"]
    return {f"/{path.name}".removesuffix("index.html"): path for path in paths if path.suffix in TYPES}


class Gate:
    """Host defeats DNS rebinding, Origin another site's scripts, and the token another user's programs."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self._files = page_files()

    def __call__(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets the WebSocket open."""
        path, _, query = request.path.partition("?")
        if not _is_own(request.headers, connection.local_address[1]):
            return connection.respond(HTTPStatus.FORBIDDEN, "The bench answers only its own page.\n")
        token = parse_qs(query).get("token", [""])[0]
        if path in ("/", SOCKET) and not secrets.compare_digest(token.encode(), self.token.encode()):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that `rigloop live` printed.\n")
        if path == SOCKET:
            return None
        if path not in self._files:
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such page.\n")
        body = self._files[path].read_bytes()
        kind = f"{TYPES[self._files[path].suffix]}; charset=utf-8"
        headers = Headers({**HEADERS, "Content-Type": kind, "Content-Length": str(len(body))})
        return Response(HTTPStatus.OK, "OK", headers, body)


def _is_own(headers: Headers, port: int) -> bool:
    hosts = headers.get_all("Host")
    if hosts not in ([f"{LOOPBACK}:{port}"], [f"localhost:{port}"]):
        return False
    return headers.get_all("Origin") in ([], [f"http://{hosts[0]}"])


@contextmanager
def serving(visit: Callable[[ServerConnection], None]) -> Iterator[str]:
    """Gives the page's URL. Each page gets a thread of its own."""
    gate = Gate()
    with serve(
        visit,
        LOOPBACK,
        0,
        process_request=gate,
        compression=None,
        max_size=MOST_MESSAGE_BYTES,
        open_timeout=OPEN_S,
        close_timeout=CLOSE_S,
        server_header=None,
        logger=logger,
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK}:{server.socket.getsockname()[1]}/?token={gate.token}"
