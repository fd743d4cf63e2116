import base64
import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from bio_vision.cameras import device, hide_passwords, open_source, stream
from bio_vision.cameras.open_errors import diagnose_open_failure
from bio_vision.core.errors import DeviceUnavailableError, InputError
from bio_vision.outputs.video import VideoOutput


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_until_brighter(level, source):
    return next(frame for frame in islice(source, 2000) if frame.image.mean() > level)


def test_stream_gives_frames_with_increasing_stamps(camera):
    with open_source(camera.get_address()) as source:
        frames = list(islice(source, 5))
    assert source.live
    assert frames[0].image.shape == (48, 64, 3)
    assert frames[0].image.mean() == pytest.approx(50, abs=4)
    assert (np.diff([frame.stamp for frame in frames]) > 0).all()


def test_slow_reader_gets_the_newest_frame(camera):
    with open_source(camera.get_address()) as source:
        before, sent_frame_count = next(iter(source)), camera.sent_frame_count
        wait_until(lambda: camera.sent_frame_count > sent_frame_count + 40)
        assert next(iter(source)).stamp - before.stamp > 0.3


def test_source_reconnects_after_a_dropped_connection(camera, caplog, capfd):
    with open_source(camera.get_address()) as source:
        before = next(iter(source))
        camera.disconnect_requested.set()
        after = read_until_brighter(75, source)
    assert after.stamp > before.stamp
    assert "reconnecting" in caplog.text
    assert "hunter2" not in caplog.text + source.name + capfd.readouterr().err


def test_refused_connection_is_reported(camera):
    camera.shutdown()
    camera.server_close()
    with pytest.raises(DeviceUnavailableError, match="Connection refused"):
        open_source(camera.get_address())


def test_unresponsive_camera_times_out(camera, monkeypatch):
    monkeypatch.setattr(stream, "TIMEOUT_S", 0.3)
    camera.shutdown()
    with pytest.raises(DeviceUnavailableError, match="no answer"):
        open_source(camera.get_address())


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_needs_a_certificate_that_the_system_or_the_user_trusts(camera, tmp_path, monkeypatch):
    command_line = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key "
    )
    command_line += "-out certificate -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command_line.split(), cwd=tmp_path, capture_output=True, check=True, timeout=60)
    camera.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    camera.tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    address = camera.get_address().replace("://", "s://")
    with pytest.raises(InputError, match="certificate"):
        open_source(address)
    with monkeypatch.context() as patch:
        verify_paths = SimpleNamespace(cafile=str(tmp_path / "certificate"))
        patch.setattr(ssl, "get_default_verify_paths", lambda: verify_paths)
        open_source(address).close()
    monkeypatch.setenv("OPENCV_FFMPEG_CAPTURE_OPTIONS", f"ca_file;{tmp_path / 'certificate'}")
    open_source(address).close()


def test_unresolved_host_is_a_retryable_error(monkeypatch):
    def raise_resolution_error(*_):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", raise_resolution_error)
    error = diagnose_open_failure("rtsp://camera/1", "camera", {})
    assert isinstance(error, DeviceUnavailableError) and "name is not known" in str(error)


def test_password_is_absent_from_library_logs(camera):
    verbose_environment = {
        "OPENCV_FFMPEG_DEBUG": "1",
        "OPENCV_FFMPEG_LOGLEVEL": "56",
        "OPENCV_LOG_LEVEL": "DEBUG",
    }
    code = "import sys, bio_vision.cameras as c; c.open_source(sys.argv[1]).close()"
    command = [sys.executable, "-c", code, camera.get_address()]
    run = subprocess.run(
        command, env=os.environ | verbose_environment, capture_output=True, check=True, timeout=60
    )
    for secret in (b"hunter2", base64.b64encode(b"admin:hunter2")):
        assert secret not in run.stdout + run.stderr


def test_mjpeg_is_stamped_on_arrival_and_rtsp_by_the_camera(camera):
    with stream._connect(camera.get_address(), "camera") as feed:
        before = time.monotonic()
        stamps = [frame.stamp for frame in islice(feed.frames, 4)]
    assert not feed.is_finite
    if camera.scheme == "http":
        assert before <= stamps[0] <= stamps[-1] <= time.monotonic()
    else:
        assert np.diff(stamps) == pytest.approx(0.02)


def test_stall_is_reported_and_cleared_on_recovery(camera):
    with open_source(camera.get_address()) as source:
        camera.stalled.set()
        wait_until(lambda: source.problem)
        assert "hunter2" not in source.problem
        camera.stalled.clear()
        assert read_until_brighter(75, source).stamp > 2
        assert source.problem is None


def test_close_unblocks_a_reader_of_a_stalled_camera(camera):
    source = open_source(camera.get_address())
    camera.stalled.set()
    reader = threading.Thread(target=list, args=[source], daemon=True)
    reader.start()
    source.close()
    reader.join(30)
    assert not reader.is_alive()


def test_exit_during_a_stall_is_clean(camera):
    code = """
import sys, time
from bio_vision.cameras import open_source, stream
class SlowShutdown:
    def __del__(self, sleep=time.sleep):
        sleep(1.5)
stream.TIMEOUT_S = 2
with open_source(sys.argv[1]):
    print(flush=True)
    time.sleep(0.3)
last = SlowShutdown()
"""
    command = [sys.executable, "-c", code, camera.get_address()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        camera.stalled.set()
        try:
            process.wait(60)
        finally:
            process.kill()
    assert process.returncode == 0


def test_wrong_password_is_reported_and_redacted(camera, capfd):
    address = camera.get_address("letmein")
    with pytest.raises(InputError, match="401") as error_info:
        open_source(address)
    assert not isinstance(error_info.value, DeviceUnavailableError)
    assert "letmein" not in "".join(traceback.format_exception(error_info.value))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("entered_password", "actual_password"), [("a@b/c#d? e", "a@b/c#d? e"), ("a%40b", "a@b")]
)
def test_password_with_punctuation_works_plain_or_escaped(
    camera, entered_password, actual_password
):
    camera.password = actual_password
    with open_source(camera.get_address(entered_password)) as source:
        assert source.name == camera.get_address("x").replace("admin:x", "***")


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hunter2@camera/1",
        "rtsp://admin:a@b/hunter2 c@camera/1",
        "rtsp:/admin:hunter2@camera/1",
        "admin:hunter2@camera/1",
        "http://camera/video.cgi?user=admin&p=hunter2",
        "rtsp://camera/user=admin&password=hunter2&channel=1",
    ],
)
def test_passwords_are_redacted_in_every_address_form(address):
    redacted = hide_passwords(f"cannot read {address}")
    assert "hunter2" not in redacted
    assert "camera/" in redacted
    assert hide_passwords(redacted) == redacted


def test_recording_over_http_plays_once(tmp_path):
    with VideoOutput(tmp_path / "clip.mp4", 50, keep_partial=False) as video:
        for index in range(10):
            video.write(np.zeros((48, 64, 3), np.uint8), index / 50)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with open_source(f"http://127.0.0.1:{server.server_port}/clip.mp4") as source:
            stamps = [frame.stamp for frame in islice(source, 11)]
        server.shutdown()
    assert len(stamps) <= 10
    assert stamps[-1] >= 0.179


def test_unplugged_device_is_reported_and_reconnected(tmp_path, monkeypatch, short_timeouts):
    node = tmp_path / "video0"

    class FakeWebcam:
        def __init__(self, *_):
            self.level = int(node.read_text() or 0)

        def read(self):
            time.sleep(0.005)
            return node.exists(), np.full((48, 64, 3), self.level, np.uint8)

        def isOpened(self):
            return True

        def get(self, _):
            return 15.0

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", FakeWebcam)
    with pytest.raises(DeviceUnavailableError):
        device.open_device(str(node))
    node.write_text("50")
    with device.open_device(str(node)) as source:
        before = next(iter(source))
        node.unlink()
        wait_until(lambda: "No such file" in (source.problem or ""))
        (tmp_path / "plug").write_text("100")
        (tmp_path / "plug").rename(node)
        assert read_until_brighter(75, source).stamp > before.stamp
        assert source.rate_hz == 15


def test_non_camera_file_is_rejected_without_log_output(tmp_path, capfd):
    (tmp_path / "video0").touch()
    with pytest.raises(InputError, match="not a camera"):
        device.open_device(str(tmp_path / "video0"))
    assert capfd.readouterr().err == ""


def test_two_channels_of_one_recorder_keep_different_names():
    redacted = hide_passwords("rtsp://admin:hunter2@recorder/live?channel=2&code=hunter2")
    assert redacted == "rtsp://***@recorder/live?channel=2&code=***"


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        ("/hunter2", "/***"),
        ("/live/hunter2.m3u8", "/live/***"),
        ("/live?hunter2", "/live?***"),
        ("?hunter2&channel=2", "?***&channel=2"),
        ("/live?stream=hunter2#hunter2", "/live?stream=***#***"),
        ("/1234-5678/123456", "/***/***"),
        ("/hunter2hunter2==", "/***=="),
        ("/Streaming/Channels/101", "/Streaming/Channels/101"),
    ],
)
@pytest.mark.parametrize("origin", ["rtsps://camera:7441", "rtmp://camera", "rtsp:/camera"])
def test_stream_keys_are_hidden(origin, resource, expected):
    redacted = hide_passwords(f"cannot read {origin}{resource}: refused")
    assert redacted == f"cannot read {origin}{expected}: refused"
    assert hide_passwords(redacted) == redacted


def test_refused_stream_shows_no_key(camera):
    with pytest.raises(InputError, match="401") as error_info:
        open_source(camera.get_address("wrong") + "/Zq8KEY?Zq8KEY")
    assert "Zq8KEY" not in str(error_info.value)
