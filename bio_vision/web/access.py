"""Decides which HTTP requests may reach the page."""

import ipaddress
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web
from yarl import URL

STATIC_DIRECTORY = Path(__file__).parent / "static"
PUBLIC_PATHS = ("/static/style.css", "/static/icon.svg")
"""What the token form needs."""
COOKIE_MAX_AGE_S = 90 * 24 * 3600
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}

type Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class AccessPolicy:
    """Refuses other sites' requests, which a user's browser would otherwise relay to loopback."""

    def __init__(self, host: str, port: int, token: str) -> None:
        """With an empty `token`, every request from the page's own origin is accepted."""
        self._token = token
        self._cookie_name = f"bio_vision_{port}"  # Cookies are shared between a host's ports.
        self._host_names = {"localhost", host.lower()}
        if token:
            own_name = socket.gethostname().lower()
            self._host_names |= {own_name, f"{own_name}.local"}

    @web.middleware
    async def check_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if not self._is_own_host(host):
            raise web.HTTPForbidden(text="unknown Host: use the IP address, or set web_host to it")
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="the Origin is not this page's")
        if not self._token or request.path in PUBLIC_PATHS:
            return await handler(request)
        if self._is_token(request.query.get("token", "")):
            redirect = web.HTTPSeeOther("/")  # Removes the token from the address bar.
            redirect.set_cookie(
                self._cookie_name,
                self._token,
                max_age=COOKIE_MAX_AGE_S,
                httponly=True,
                samesite="Lax",
            )
            raise redirect
        if not self._is_token(request.cookies.get(self._cookie_name, "")):
            form = (STATIC_DIRECTORY / "token.html").read_text(encoding="utf-8")
            raise web.HTTPUnauthorized(text=form, content_type="text/html")
        return await handler(request)

    def _is_token(self, text: str) -> bool:
        return text.isascii() and secrets.compare_digest(text.strip(), self._token)

    def _is_own_host(self, host: str) -> bool:
        """Any port is accepted, for `ssh -L`. DNS rebinding needs a name, not an IP address."""
        try:
            name = URL(f"http://{host}").host or ""
            return name in self._host_names or (
                ipaddress.ip_address(name).is_loopback or bool(self._token)
            )
        except ValueError:
            return False


async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SECURITY_HEADERS)
