"""Authentication, origin checks and security headers, for every request."""

import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kanban.core.errors import Refused
from kanban.server.auth import Access, is_address, is_loopback
from kanban.server.routing import MAX_BODY, failure

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}
FOR_WORKERS = ("/api/claim", "/api/heartbeat", "/api/complete", "/api/fail")


class Guard:
    def __init__(self, app: ASGIApp, access: Access, host: str, port: int) -> None:
        self._app, self._access, self._host = app, access, host.lower()
        self._cookie = f"kanban-{port}"  # cookies are not kept apart by port

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers["Cache-Control"] = "no-store" if _is_api(scope) else "no-cache"
            await send(message)

        app = self._intercept(Request(scope)) or self._app
        await app(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_our_name(host):
            return failure(403, Refused("bad_host", host=host))
        is_api = _is_api(request.scope)
        foreign = is_api and request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign or origin not in (None, f"http://{host}", f"https://{host}"):
            return failure(403, Refused("bad_origin"))
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BODY:
            return failure(413, Refused("too_long.body", size=MAX_BODY >> 20))
        if request.scope["path"] == "/" and "token" in request.query_params:
            return self._log_in(request)
        if is_api and request.scope["path"] != "/api/health" and not self._is_authorized(request):
            response = failure(401, Refused("unauthorized"))
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        return None

    def _is_our_name(self, host: str) -> bool:
        """Any other name may be a site that has pointed its DNS at this machine."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if "@" in host:
            return False
        if is_loopback(self._host):
            return is_loopback(name)
        return is_address(name) or name in (self._host, socket.gethostname().lower())

    def _is_authorized(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # An event stream and a link cannot send a header.
            key = request.headers.get("page-key") or request.query_params.get("key", "")
            return self._access.accepts_browser(request.cookies.get(self._cookie, ""), key)
        if request.scope["path"] in FOR_WORKERS and self._access.accepts_worker(token.strip()):
            return True
        return self._access.accepts(token.strip())

    def _log_in(self, request: Request) -> Response:
        if not self._access.redeem(request.query_params["token"]):
            return RedirectResponse("/?refused", 303)
        response = RedirectResponse(f"/?key={self._access.page_key()}", 303)
        value = self._access.cookie()
        response.set_cookie(self._cookie, value, 30 * 86400, httponly=True, samesite="strict")
        return response


def _is_api(scope: Scope) -> bool:
    return bool(scope["path"].startswith("/api"))
