"""Sony's VISCA over IP: UDP requests and replies with sequence numbers.

The visca-over-ip library marks inquiries as commands, sends commands from a port that Sony's
cameras do not reply to, and does not check the sender of a reply.
"""

import errno
import socket
import struct
from contextlib import suppress

from bio_vision.cameras.mount import MountBusyError
from bio_vision.core.errors import DeviceUnavailableError, InputError

HEADER = struct.Struct(">HHI")
"""Payload type, payload length and sequence number."""
COMMAND, INQUIRY, REPLY, CONTROL = 0x0100, 0x0110, 0x0111, 0x0200
RESET = b"\x01"
ACK, COMPLETION, ERROR = 4, 5, 6
BUFFER_FULL, CANCELLED = 0x03, 0x04
ERROR_MESSAGES = {
    0x01: "message length error",
    0x02: "syntax error",
    0x05: "no socket",
    0x41: "command not executable",
}
REPLY_TIMEOUT_S = 0.25
MAX_ATTEMPT_COUNT = 4


class ViscaLink:
    def __init__(self, host: str, port: int) -> None:
        self.name = f"visca://{host}"
        self._sequence_number = 0
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.settimeout(REPLY_TIMEOUT_S)
        try:
            # Some cameras reply to their own port number, whatever the request's source port.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(("", port))
            # Port 0 makes the kernel deliver only this camera's packets, from any source port.
            self._camera_address = socket.gethostbyname(host), port
            self._socket.connect((self._camera_address[0], 0))
        except OSError as error:
            self.close()
            error_type = (
                InputError
                if error.errno in (errno.EADDRINUSE, errno.EACCES)
                else DeviceUnavailableError
            )
            raise error_type(f"cannot reach {self.name}: {error.strerror}") from None

    def send_command(self, body: bytes) -> None:
        """Block until the camera acknowledges the command. It may be sent more than once."""
        self._send_request(COMMAND, b"\x81\x01" + body + b"\xff")

    def send_inquiry(self, body: bytes) -> bytes:
        return self._send_request(INQUIRY, b"\x81\x09" + body + b"\xff")

    def close(self) -> None:
        self._socket.close()

    def _send_request(self, payload_type: int, payload: bytes) -> bytes:
        try:
            for _ in range(MAX_ATTEMPT_COUNT):
                if not self._sequence_number:
                    self._send_packet(CONTROL, RESET)
                self._sequence_number = self._sequence_number % 0xFFFFFFFF + 1
                self._send_packet(payload_type, payload)
                with suppress(TimeoutError):
                    return self._receive_reply(payload_type)
                self._sequence_number = 0  # A rebooted camera needs a sequence reset.
        except OSError as error:
            raise DeviceUnavailableError(f"cannot reach {self.name}: {error.strerror}") from None
        raise DeviceUnavailableError(f"cannot reach {self.name}: it does not answer")

    def _send_packet(self, payload_type: int, payload: bytes) -> None:
        self._socket.sendto(
            HEADER.pack(payload_type, len(payload), self._sequence_number) + payload,
            self._camera_address,
        )

    def _receive_reply(self, request_type: int) -> bytes:
        while True:
            packet = self._socket.recv(64)
            payload = packet[HEADER.size :]
            # Skip the completions of earlier moves, which carry their own sequence numbers.
            if len(payload) < 3 or HEADER.unpack_from(packet)[::2] != (
                REPLY,
                self._sequence_number,
            ):
                continue
            status, body = payload[1] >> 4, payload[2:-1]
            if status == ERROR and payload[2] == BUFFER_FULL:
                # A camera has two command slots, and a move holds one until it has ended.
                raise MountBusyError(f"{self.name} refuses: command buffer full")
            # A cancellation is that of an earlier move, which this one has replaced.
            if status == ERROR and payload[2] != CANCELLED:
                cause = ERROR_MESSAGES.get(payload[2], f"error {payload[2]:#04x}")
                raise InputError(f"{self.name} refuses: {cause}")
            if status in (ACK, COMPLETION) and bool(body) == (request_type == INQUIRY):
                return body
