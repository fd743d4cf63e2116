"""Serves the static page and its WebSocket, in a thread that the graph never waits for."""

import asyncio
import errno
import ipaddress
import os
import socket
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from aiohttp import WSCloseCode, web
from yarl import URL

from bio_vision.core.errors import InputError
from bio_vision.web.access import STATIC_DIRECTORY, AccessPolicy, add_security_headers
from bio_vision.web.connection import CommandHandler, Connection, FrameEncoder

HEARTBEAT_S = 20.0
MAX_MESSAGE_BYTES = 8 << 20
CLOSE_TIMEOUT_S = 0.3


class PageServer:
    """Its public methods are for the graph's thread.

    Args:
        host: The address or name to listen on.
        port: 0 selects a free one.
        token: The secret that a browser must present.
        run_command: Runs in the server's thread.
        is_token_optional: Whether to require no token if `host` is loopback.

    Raises:
        InputError: The address is unavailable.
    """

    def __init__(
        self, host: str, port: int, token: str, run_command: CommandHandler, is_token_optional: bool
    ) -> None:
        listener = _open_listener(host, port)
        address_text, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(address_text)
        token = "" if is_token_optional and address.is_loopback else token
        public_host = socket.gethostname() if address.is_unspecified else host
        self.url = URL.build(scheme="http", host=public_host, port=port, path="/")
        self.is_token_required = bool(token)
        self._run_command = run_command
        self._connections: tuple[Connection, ...] = ()
        """Replaced and never mutated, since the graph's thread reads it."""
        self._states: dict[str, Any] = {}
        application = web.Application(middlewares=[AccessPolicy(host, port, token).check_request])
        application.on_response_prepare.append(add_security_headers)
        application.router.add_get("/", self._serve_index)
        application.router.add_get("/socket", self._serve_socket)
        application.router.add_static("/static", STATIC_DIRECTORY)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=CLOSE_TIMEOUT_S)
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.SockSite(self._runner, listener).start())
        threading.Thread(target=self._loop.run_forever, name="web", daemon=True).start()

    def has_viewers(self) -> bool:
        return bool(self._connections)

    def has_video_viewers(self) -> bool:
        return any(connection.is_video_enabled for connection in self._connections)

    def publish_state(self, name: str, value: Any) -> None:
        """Sends a JSON value to every browser, and to those that connect later."""
        self._loop.call_soon_threadsafe(self._broadcast_state, name, value)

    def publish_frame(self, encode_frame: FrameEncoder) -> None:
        """`encode_frame` runs at most once, in the server's thread, if a browser is ready."""
        self._loop.call_soon_threadsafe(self._broadcast_frame, cache(encode_frame))

    def close(self) -> None:
        with suppress(TimeoutError):  # A stalled browser must not delay the launch's exit.
            asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result(CLOSE_TIMEOUT_S)
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _broadcast_state(self, name: str, value: Any) -> None:
        self._states[name] = value
        for connection in self._connections:
            connection.queue_states({name: value})

    def _broadcast_frame(self, encode_frame: FrameEncoder) -> None:
        for connection in self._connections:
            connection.queue_frame(encode_frame)

    async def _serve_index(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC_DIRECTORY / "index.html")

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        # JPEG does not compress, and trying would cost more CPU time than encoding it.
        response = web.WebSocketResponse(
            heartbeat=HEARTBEAT_S, compress=False, max_msg_size=MAX_MESSAGE_BYTES
        )
        await response.prepare(request)
        connection = Connection(response, self._run_command)
        connection.queue_states(self._states)
        self._connections += (connection,)
        try:
            await connection.serve()
        finally:
            self._connections = tuple(each for each in self._connections if each is not connection)
        return response

    async def _shut_down(self) -> None:
        closings = [each.socket.close(code=WSCloseCode.GOING_AWAY) for each in self._connections]
        await asyncio.gather(*closings, self._runner.cleanup())


def _open_listener(host: str, port: int) -> socket.socket:
    if not host:  # The socket library would take it for every interface.
        raise InputError("web_host is empty; expected an address such as 127.0.0.1")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        return socket.create_server(address, family=family)
    except (socket.gaierror, UnicodeError):
        raise InputError(f"web_host is {host!r}; expected an address of this host") from None
    except OSError as error:
        name = "web_host" if error.errno == errno.EADDRNOTAVAIL else "web_port"
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"cannot listen on {host}:{port}: {cause}; set another {name}") from None
