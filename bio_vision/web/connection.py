"""One browser's WebSocket.

The browser sends JSON: a `Command`, or a `FlowControl`. It receives JSON replies and states, and
binary frames. Only the newest state of each name and the newest frame wait to be sent.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any

from aiohttp import WSMsgType, web
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from bio_vision.core.errors import InputError

log = logging.getLogger(__name__)

MAX_UNACKNOWLEDGED_FRAMES = 2
MAX_RUNNING_COMMANDS = 32
IDLE_INTERVAL_S = 3.0
"""After this long without a state, the state `idle` shows that the server itself is alive."""

type Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
type Arguments = dict[str, bool | Int64 | str | list[str]] | bool | None
type CommandHandler = Callable[[str, Arguments], Awaitable[str]]
"""Takes a command's name and arguments. Returns a message, or raises InputError."""
type FrameEncoder = Callable[[], bytes | None]


class Command(BaseModel, extra="forbid", strict=True):
    id: int
    name: str
    arguments: Arguments = None


class FlowControl(BaseModel, extra="forbid", strict=True):
    is_video_enabled: bool | None = None
    is_frame_drawn: bool = False


MESSAGE_ADAPTER: TypeAdapter[Command | FlowControl] = TypeAdapter(FlowControl | Command)


class Connection:
    def __init__(self, socket: web.WebSocketResponse, run_command: CommandHandler) -> None:
        self.socket, self._run_command = socket, run_command
        self.is_video_enabled = False
        self._pending_states: dict[str, Any] = {}
        self._pending_frame: FrameEncoder | None = None
        self._unacknowledged_count = 0
        self._has_work = asyncio.Event()
        self._has_recent_state = False
        self._command_tasks: set[asyncio.Task[None]] = set()

    def queue_states(self, states: dict[str, Any]) -> None:
        self._pending_states |= states
        self._has_recent_state = True
        self._has_work.set()

    def queue_frame(self, encode_frame: FrameEncoder) -> None:
        if self.is_video_enabled:
            self._pending_frame = encode_frame
            self._has_work.set()

    async def serve(self) -> None:
        """Returns when the socket has closed."""
        tasks = [asyncio.create_task(each()) for each in (self._send_pending, self._report_idle)]
        try:
            async for message in self.socket:
                if message.type == WSMsgType.TEXT:
                    await self._handle_message(message.data)
        finally:
            for task in tasks:
                task.cancel()

    async def _handle_message(self, text: str) -> None:
        try:
            message = MESSAGE_ADAPTER.validate_json(text)
        except ValidationError:
            await self._send_reply(None, error="the message is not a valid command")
            return
        if isinstance(message, FlowControl):
            if message.is_video_enabled is not None:
                self.is_video_enabled = message.is_video_enabled
            if message.is_frame_drawn:
                self._unacknowledged_count = max(self._unacknowledged_count - 1, 0)
            if self._pending_frame is not None:
                self._has_work.set()
        elif len(self._command_tasks) >= MAX_RUNNING_COMMANDS:
            await self._send_reply(message.id, error="too many commands are still running")
        else:
            task = asyncio.create_task(self._answer_command(message))
            self._command_tasks.add(task)
            task.add_done_callback(self._command_tasks.discard)

    async def _answer_command(self, command: Command) -> None:
        try:
            reply = {"result": await self._run_command(command.name, command.arguments)}
        except InputError as error:
            reply = {"error": str(error)}
        except Exception:
            log.exception("the page's command %r failed", command.name)
            reply = {"error": f"{command.name} failed; see the launch's log"}
        await self._send_reply(command.id, **reply)

    async def _send_reply(self, command_id: int | None, **fields: str) -> None:
        with suppress(ConnectionError):
            await self.socket.send_json({"id": command_id, **fields})

    async def _report_idle(self) -> None:
        while True:
            self._has_recent_state = False
            await asyncio.sleep(IDLE_INTERVAL_S)
            if not self._has_recent_state:
                self.queue_states({"idle": True})

    async def _send_pending(self) -> None:
        with suppress(ConnectionError):
            while await self._has_work.wait():
                self._has_work.clear()
                if self._pending_states:
                    states, self._pending_states = self._pending_states, {}
                    await self.socket.send_json({"states": states})
                if self._pending_frame and self._unacknowledged_count < MAX_UNACKNOWLEDGED_FRAMES:
                    encode_frame, self._pending_frame = self._pending_frame, None
                    if packet := encode_frame():
                        self._unacknowledged_count += 1
                        await self.socket.send_bytes(packet)
