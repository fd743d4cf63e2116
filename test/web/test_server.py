"""The page's server on loopback, without ROS: access control and flow control."""

import asyncio
import socket
from contextlib import ExitStack, closing
from functools import partial

import aiohttp
import pytest

from bio_vision.core.errors import InputError
from bio_vision.web import server as server_module
from bio_vision.web.connection import MAX_UNACKNOWLEDGED_FRAMES
from bio_vision.web.server import PageServer

TOKEN = "0123456789abcdef"
TIMEOUT_S = 30


async def echo_command(name, arguments):
    if name == "fail":
        raise InputError("as requested")
    return f"{name} {arguments}"


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda is_token_optional=True: stack.enter_context(
            closing(PageServer("127.0.0.1", 0, TOKEN, echo_command, is_token_optional))
        )


def run_session(use_session):
    async def run():
        jar = aiohttp.CookieJar(unsafe=True)  # Accepts cookies from an IP address.
        async with asyncio.timeout(TIMEOUT_S), aiohttp.ClientSession(cookie_jar=jar) as session:
            return await use_session(session)

    return asyncio.run(run())


def get_statuses(server, query=None, **headers):
    """Returns the HTTP statuses of the page and then of its WebSocket, in one session."""
    url = server.url.with_host("127.0.0.1")

    async def request_both(session):
        async with session.get(url, params=query, headers=headers) as response:
            try:
                async with session.ws_connect(url / "socket", headers=headers):
                    return response.status, 101
            except aiohttp.WSServerHandshakeError as error:
                return response.status, error.status

    return run_session(request_both)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, (200, 101)),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, (200, 101)),
        ({"Host": "other.example"}, (403, 403)),
        ({"Host": "other.example", "Origin": "http://other.example"}, (403, 403)),
        ({"Host": "[bad"}, (403, 403)),
        ({"Origin": "http://other.example"}, (403, 403)),
        ({"Origin": "http://127.0.0.1:1"}, (403, 403)),
        ({"Origin": "null"}, (403, 403)),
    ],
)
def test_foreign_host_or_origin_is_refused(start_server, headers, expected):
    assert get_statuses(start_server(), **headers) == expected


def test_configured_token_is_needed_on_loopback_too(start_server):
    server = start_server(is_token_optional=False)
    for query in (None, {"token": ""}, {"token": "é"}, {"token": TOKEN[:-1]}):
        assert get_statuses(server, query) == (401, 401)
    assert get_statuses(server, {"token": TOKEN}) == (200, 101)
    assert get_statuses(server, {"token": TOKEN}, Origin="http://other.example") == (403, 403)


def test_any_other_address_needs_the_token(start_server, monkeypatch):
    class WildcardListener(socket.socket):
        """Listens on loopback, but reports every interface."""

        def getsockname(self):
            return "0.0.0.0", super().getsockname()[1]

    listener = WildcardListener(fileno=socket.create_server(("127.0.0.1", 0)).detach())
    monkeypatch.setattr(server_module, "_open_listener", lambda *_: listener)
    server = start_server()
    assert get_statuses(server) == (401, 401)
    assert get_statuses(server, {"token": TOKEN}) == (200, 101)


def test_busy_port_names_the_setting(start_server):
    with pytest.raises(InputError, match="already in use; set another web_port"):
        PageServer("127.0.0.1", start_server().url.port, TOKEN, echo_command, True)


def test_bad_messages_get_errors_and_leave_the_socket_usable(start_server):
    server = start_server()

    async def send_messages(session):
        async with session.ws_connect(server.url / "socket") as page:
            for text in ("{", "[]", '{"id": 1, "name": "a", "arguments": {"b": 1e99}}'):
                await page.send_str(text)
                assert "not a valid command" in (await page.receive_json())["error"]
            await page.send_json({"id": 2, "name": "fail"})
            assert await page.receive_json() == {"id": 2, "error": "as requested"}
            await page.send_json({"id": 3, "name": "echo", "arguments": True})
            assert await page.receive_json() == {"id": 3, "result": "echo True"}

    run_session(send_messages)


def test_slow_browser_skips_to_the_newest_frame_and_delays_no_other(start_server):
    server, encoded_indices = start_server(), []

    def encode_frame(index):
        encoded_indices.append(index)
        return bytes([index])

    async def open_page(session):
        page = await session.ws_connect(server.url / "socket")
        await page.send_json({"is_video_enabled": True})
        await page.send_json({"id": 1, "name": "synchronize"})
        await page.receive_json()
        return page

    async def stream_frames(session):
        slow_page, fast_page = await open_page(session), await open_page(session)
        for index in range(10):
            server.publish_frame(partial(encode_frame, index))
            assert await fast_page.receive_bytes() == bytes([index])
            await fast_page.send_json({"is_frame_drawn": True})
        await slow_page.send_json({"is_frame_drawn": True})
        received = [await slow_page.receive_bytes() for _ in range(MAX_UNACKNOWLEDGED_FRAMES + 1)]
        assert list(b"".join(received)) == [*range(MAX_UNACKNOWLEDGED_FRAMES), 9]

    run_session(stream_frames)
    assert encoded_indices == list(range(10))
