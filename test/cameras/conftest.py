import base64
import contextlib
import functools
import re
import socketserver
import struct
import subprocess
import threading

import cv2
import numpy as np
import pytest

from bio_vision.cameras import live, stream


class FakeNetworkCamera(socketserver.ThreadingTCPServer):
    """A network camera on loopback. Each connection gets frames brighter than the one before."""

    daemon_threads = True
    tls = None

    def __init__(self, scheme):
        super().__init__(("127.0.0.1", 0), RtspHandler if scheme == "rtsp" else MjpegHandler)
        self.scheme, self.password = scheme, "hunter2"
        self.connection_count = self.sent_frame_count = 0
        self.stalled, self.disconnect_requested, self.stopped = (
            threading.Event() for _ in range(3)
        )

    def get_address(self, password=None):
        port = self.server_address[1]
        return f"{self.scheme}://admin:{password or self.password}@127.0.0.1:{port}/video"

    def get_request(self):
        connection, peer = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, peer

    def is_authorized(self, request):
        return base64.b64encode(f"admin:{self.password}".encode()).decode() in request

    def generate_frames(self):
        self.connection_count += 1
        image = np.full((48, 64, 3), 50 * self.connection_count % 256, np.uint8)
        while not self.stopped.wait(0.02) and not self.disconnect_requested.is_set():
            if not self.stalled.is_set():
                self.sent_frame_count += 1
                yield image
        self.disconnect_requested.clear()


class TextProtocolHandler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            while request := "".join(
                iter(lambda: self.rfile.readline().decode().strip("\r\n"), "")
            ):
                if not self.handle_request(request):
                    return

    def send_reply(self, *lines, body=""):
        self.wfile.write(("\r\n".join(lines) + "\r\n\r\n" + body).encode())


class MjpegHandler(TextProtocolHandler):
    def handle_request(self, request):
        if not self.server.is_authorized(request):
            self.send_reply("HTTP/1.0 401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"')
            return False
        self.send_reply(
            "HTTP/1.0 200 OK", "Content-Type: multipart/x-mixed-replace; boundary=frame"
        )
        for image in self.server.generate_frames():
            jpeg = cv2.imencode(".jpg", image)[1].tobytes()
            self.send_reply("--frame", "Content-Type: image/jpeg", f"Content-Length: {len(jpeg)}")
            self.wfile.write(jpeg + b"\r\n")
        return False


class RtspHandler(TextProtocolHandler):
    SDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 MP4V-ES/90000\r\na=control:track\r\n"

    def handle_request(self, request):
        sequence = re.search(r"CSeq: \d+", request)[0]
        ok_headers = "RTSP/1.0 200 OK", sequence, "Session: 1"
        if not self.server.is_authorized(request):
            self.send_reply(
                "RTSP/1.0 401 Unauthorized", sequence, 'WWW-Authenticate: Basic realm="c"'
            )
        elif request.startswith("DESCRIBE"):
            self.send_reply(*ok_headers, f"Content-Length: {len(self.SDP)}", body=self.SDP)
        else:
            self.send_reply(*ok_headers, "Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
        if request.startswith("PLAY"):
            self.stream_frames()
        return not request.startswith("PLAY")

    def stream_frames(self):
        for index, image in enumerate(self.server.generate_frames()):
            rtp = struct.pack(">BBHII", 0x80, 0x80 | 96, index, index * 1800, 1) + encode_key_frame(
                image
            )
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)


def encode_key_frame(image):
    return encode_gray_key_frame(int(image[0, 0, 0]))


@functools.cache
def encode_gray_key_frame(level):
    """A uniform 64x48 image as MPEG-4, with the headers that a decoder starts from."""
    command = "ffmpeg -v error -f rawvideo -pix_fmt bgr24 -s 64x48 -r 50 -i - -c:v mpeg4 -f m4v -"
    pixels = bytes([level]) * (64 * 48 * 3)
    return subprocess.run(command.split(), input=pixels, capture_output=True, check=True).stdout


@pytest.fixture(params=["http", "rtsp"])
def camera(request, short_timeouts):
    with FakeNetworkCamera(request.param) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.stopped.set()
        server.shutdown()


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(live, "RETRY_INTERVAL_S", 0.02)
    monkeypatch.setattr(stream, "TIMEOUT_S", 2.0)
