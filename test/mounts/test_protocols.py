"""Tests each mount driver against a fake device that moves the simulated camera."""

import base64
import ctypes
import errno
import hashlib
import math
import re
import socket
import struct
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice
from types import SimpleNamespace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from bio_vision.cameras.mount import Pose
from bio_vision.core.errors import DeviceUnavailableError, InputError
from bio_vision.mounts import v4l2, visca_link
from bio_vision.mounts.factory import open_hardware
from bio_vision.mounts.settings import MountSettings
from bio_vision.sim.pan_tilt import PanTiltCamera

MAX_ZOOM = 4.0
PASSWORD = "p@ss/w#rd"
SPACES = "http://www.onvif.org/ver10/tptz"


class FakeDevice:
    """Uses the convention of all three protocols: degrees right and up, and a lens from 0 to 1."""

    def __init__(self):
        self.camera = PanTiltCamera([])
        self.camera.servo_lag_s = 0
        self.goal, self.speeds = [0.0, 0.0, 0.0], []

    def set_goal(self, right=None, up=None, lens=None):
        new_and_old = zip((right, up, lens), self.goal, strict=True)
        self.goal = right, up, lens = [old if new is None else new for new, old in new_and_old]
        self.camera.move(Pose(-math.radians(right), -math.radians(up), MAX_ZOOM**lens), 0)

    def get_position(self):
        pan_rad, tilt_rad, zoom = self.camera.pose()
        return -math.degrees(pan_rad), -math.degrees(tilt_rad), math.log(zoom, MAX_ZOOM)

    def capture_image(self):
        return list(islice(self.camera, 8))[-1].image

    def close(self):
        pass


class FakeViscaCamera(FakeDevice):
    """Replies to its own port number, as Sony's cameras do, so it cannot bind 127.0.0.1."""

    def __init__(self, host="127.0.0.2", port=0):
        super().__init__()
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind((host, port))
        self.port = self.socket.getsockname()[1]
        self.address = f"visca://{host}:{self.port}"
        self.is_silent = self.is_sequence_reset = False
        self.canned_reply = None
        self.command_slots, self.rejected_count = None, 0
        """If not None: the remaining duration, in packets, of the command in each of two slots."""
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self.is_silent = True

    def _serve(self):
        while True:
            packet, (sender, _) = self.socket.recvfrom(64)
            kind, length, number = struct.unpack(">HHI", packet[:8])
            assert length == len(packet) - 8
            self.is_sequence_reset |= kind == 0x200
            for reply in (
                self._build_replies(kind, packet[8:])
                if self.is_sequence_reset and not self.is_silent
                else []
            ):
                header = struct.pack(">HHI", 0x201 if kind == 0x200 else 0x111, len(reply), number)
                self.socket.sendto(header + reply, (sender, self.port))

    def _build_replies(self, kind, body):
        def decode_nibbles(nibbles):
            return int.from_bytes(bytes.fromhex(nibbles.hex()[1::2]), signed=True)

        def encode_reply(*values):
            digits = "".join(f"{round(value) & 0xFFFF:04x}" for value in values)
            return [bytes([0x90, 0x50, *(int(digit, 16) for digit in digits), 0xFF])]

        if self.command_slots is not None:
            self.command_slots = [count - 1 for count in self.command_slots if count > 1]
            if kind == 0x100 and len(self.command_slots) == 2:
                self.rejected_count += 1
                return [bytes.fromhex("906003ff")]
            self.command_slots += [14] * (kind == 0x100)
        right, up, lens = self.get_position()
        match kind, body[:4].hex(), len(body):
            case 0x200, _, _:
                return [b"\x01"]
            case _ if self.canned_reply:
                return [bytes.fromhex(self.canned_reply)]
            case 0x110, "81090612", 5:
                return encode_reply(right * 14.4, up * 14.4)
            case 0x110, "81090447", 5:
                return encode_reply(lens * 0x4000)
            case 0x100, "81010602", 15 if 1 <= body[4] <= 0x18 and 1 <= body[5] <= 0x14:
                self.speeds.append(body[4] / 0x18)
                self.set_goal(decode_nibbles(body[6:10]) / 14.4, decode_nibbles(body[10:14]) / 14.4)
            case 0x100, "81010447", 9 if 0 <= decode_nibbles(body[4:8]) <= 0x4000:
                self.set_goal(lens=decode_nibbles(body[4:8]) / 0x4000)
            case _:
                return [bytes.fromhex("906002ff")]
        return [bytes.fromhex("9041ff"), bytes.fromhex("9051ff")]


def has_valid_digest(authorization):
    """RFC 2617."""

    def compute_md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    fields = dict(re.findall(r'(\w+)="?([^",]+)', authorization))
    if "response" not in fields:
        return False
    login, request = compute_md5("admin", "r", PASSWORD), compute_md5("POST", fields["uri"])
    return fields["response"] == compute_md5(
        login, "n", fields["nc"], fields["cnonce"], "auth", request
    )


class FakeOnvifCamera(FakeDevice):
    def __init__(self, space, degrees_per_unit, limits):
        super().__init__()
        self._space = f"{SPACES}/PanTiltSpaces/{space}"
        self._degrees_per_unit = degrees_per_unit
        self._limits = limits
        self.http_digest, self.extra_configuration, self.lens_units = False, "", (0, 1)
        self.clock_offset = timedelta()
        device = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = self.rfile.read(int(self.headers["Content-Length"]))
                if device.http_digest and not has_valid_digest(
                    self.headers.get("Authorization", "")
                ):
                    self.send_response(401)
                    self.send_header("WWW-Authenticate", 'Digest realm="r", nonce="n", qop="auth"')
                    self.end_headers()
                    return
                body = device.build_response(ElementTree.fromstring(request))
                self.send_response(400 if "<s:Fault>" in body else 200)
                self.send_header("Content-Type", "application/soap+xml")
                self.end_headers()
                self.wfile.write(
                    f"""<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
                    xmlns:t="http://www.onvif.org/ver10/schema"
                    xmlns:d="http://www.onvif.org/ver10/device/wsdl"
                    xmlns:m="http://www.onvif.org/ver10/media/wsdl"
                    xmlns:p="http://www.onvif.org/ver20/ptz/wsdl"
                    ><s:Body>{body}</s:Body></s:Envelope>""".encode()
                )

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.address = f"onvif://admin:{PASSWORD}@{self.host}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def build_response(self, envelope):
        nonce, created, digest = (
            envelope.findtext(f".//{{*}}{name}", "") for name in ("Nonce", "Created", "Password")
        )
        secret = base64.b64decode(nonce) + (created + PASSWORD).encode()
        request = envelope.find("{*}Body")[0]
        name = request.tag.partition("}")[2]
        if not self.http_digest and name != "GetSystemDateAndTime":
            if base64.b64decode(digest) != hashlib.sha1(secret).digest():
                return self._build_fault("Sender not authorized")
            token_age = datetime.now(UTC) + self.clock_offset - datetime.fromisoformat(created)
            if abs(token_age) > timedelta(seconds=5):
                return self._build_fault("Sender not authorized")
        prefix = {"GetServices": "d", "GetSystemDateAndTime": "d", "GetProfiles": "m"}.get(
            name, "p"
        )
        body = getattr(self, name)(request)
        return (
            body
            if "<s:Fault>" in body
            else f"<{prefix}:{name}Response>{body}</{prefix}:{name}Response>"
        )

    def _build_fault(self, reason):
        return f"""<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code>
            <s:Reason><s:Text xml:lang="en">{reason}</s:Text></s:Reason></s:Fault>"""

    def GetSystemDateAndTime(self, _):
        now = datetime.now(UTC) + self.clock_offset
        return f"""<d:SystemDateAndTime><t:DateTimeType>Manual</t:DateTimeType>
            <t:DaylightSavings>false</t:DaylightSavings><t:UTCDateTime>
            <t:Time><t:Hour>{now.hour}</t:Hour><t:Minute>{now.minute}</t:Minute>
            <t:Second>{now.second}</t:Second></t:Time>
            <t:Date><t:Year>{now.year}</t:Year><t:Month>{now.month}</t:Month>
            <t:Day>{now.day}</t:Day></t:Date></t:UTCDateTime></d:SystemDateAndTime>"""

    def GetServices(self, _):
        return "".join(
            f"""<d:Service><d:Namespace>http://www.onvif.org/{kind}/wsdl</d:Namespace>
            <d:XAddr>http://{self.host}/onvif/{kind}</d:XAddr></d:Service>"""
            for kind in ("ver10/media", "ver20/ptz")
        )

    def GetProfiles(self, _):
        return f"""<m:Profiles token="fixed"><t:Name>fixed</t:Name></m:Profiles>
            <m:Profiles token="main"><t:Name>main</t:Name><t:PTZConfiguration token="c">
            <t:Name>c</t:Name><t:UseCount>1</t:UseCount><t:NodeToken>n</t:NodeToken>
            <t:DefaultAbsolutePantTiltPositionSpace>{self._space}</t:DefaultAbsolutePantTiltPositionSpace>
            {self.extra_configuration}</t:PTZConfiguration></m:Profiles>"""

    def GetNode(self, _):
        def format_space(tag, uri, *ranges):
            spans = "".join(
                f"<t:{axis}Range><t:Min>{low}</t:Min><t:Max>{high}</t:Max></t:{axis}Range>"
                for axis, (low, high) in zip("XY", ranges, strict=False)
            )
            return f"<t:{tag}Space><t:URI>{uri}</t:URI>{spans}</t:{tag}Space>"

        zoom_space = f"{SPACES}/ZoomSpaces/PositionGenericSpace"
        return f"""<p:PTZNode token="n"><t:SupportedPTZSpaces>
            {format_space("AbsolutePanTiltPosition", self._space, *((-x, x) for x in self._limits))}
            {format_space("AbsoluteZoomPosition", zoom_space, (0, 1))}
            {format_space("PanTiltSpeed", f"{SPACES}/PanTiltSpaces/GenericSpeedSpace", (0, 1))}
            </t:SupportedPTZSpaces><t:MaximumNumberOfPresets>0</t:MaximumNumberOfPresets>
            <t:HomeSupported>false</t:HomeSupported></p:PTZNode>"""

    def GetStatus(self, request):
        assert request.findtext("{*}ProfileToken") == "main"
        x, y, lens = np.divide(self.get_position(), (*self._degrees_per_unit, 1))
        lens = np.interp(lens, (0, 1), self.lens_units)
        return f"""<p:PTZStatus><t:Position><t:PanTilt x="{x}" y="{y}"/><t:Zoom x="{lens}"/>
            </t:Position><t:UtcTime>2020-01-01T00:00:00Z</t:UtcTime></p:PTZStatus>"""

    def AbsoluteMove(self, request):
        pan_tilt, zoom = (
            request.find(f"{{*}}Position/{{*}}{name}") for name in ("PanTilt", "Zoom")
        )
        position = np.array([float(pan_tilt.get(axis)) for axis in "xy"])
        lens = None if zoom is None else float(zoom.get("x"))
        self.speeds.append(float(request.find("{*}Speed/{*}PanTilt").get("x")))
        is_in_range = (np.abs(position) <= self._limits).all() and 0 <= (lens or 0) <= 1
        if pan_tilt.get("space") != self._space or not is_in_range or not 0 < self.speeds[-1] <= 1:
            return self._build_fault("Invalid position")
        self.set_goal(*position * self._degrees_per_unit, lens)
        return ""


class FakeUvcCamera(FakeDevice):
    """The kernel's side of the three ioctls, with the numbers built as its headers build them."""

    address = "/dev/video63"
    RANGES = ((-36000, 72000, 3600), (-36000, 36000, 3600), (100, 500, 1))

    def __init__(self, monkeypatch):
        super().__init__()
        self.is_plugged = True
        monkeypatch.setattr(v4l2, "ioctl", self._ioctl)
        fake = SimpleNamespace(open=lambda *_: 99, close=lambda _: None, O_RDWR=2, O_NONBLOCK=0)
        monkeypatch.setattr(v4l2, "os", fake)

    def close(self):
        self.is_plugged = False

    def _ioctl(self, _, request, data):
        if not self.is_plugged:
            raise OSError(errno.ENODEV, "No such device")
        assert request >> 8 == 3 << 22 | len(data) << 8 | ord("V")
        if request & 0xFF == 72:
            which, count, _, _, _, address = struct.unpack("IIIiIP", data)
            assert which == 0
            self._set_controls(struct.iter_unpack("=I8xi4x", ctypes.string_at(address, 20 * count)))
            return data
        [control] = struct.unpack_from("I", data)
        axis, unit, zero = self._get_axis(control)
        if request & 0xFF == 36:
            return struct.pack("II32s4i3I", control, 1, b"", *self.RANGES[axis], zero, 0, 0, 0)
        assert request & 0xFF == 27
        return struct.pack("Ii", control, round(self.get_position()[axis] * unit + zero))

    def _get_axis(self, control):
        axis = (8, 9, 13).index(control - (0x009A0000 | 0x900))
        if axis >= len(self.RANGES):
            raise OSError(errno.EINVAL, "Invalid argument")
        return (axis, 400, 100) if axis == 2 else (axis, 3600, 0)

    def _set_controls(self, entries):
        # As in uvcvideo, whichever of pan and tilt is not given is read from the camera.
        goal = [*self.get_position()[:2], None]
        for control, value in entries:
            axis, unit, zero = self._get_axis(control)
            low, high, step = self.RANGES[axis]
            assert value in range(low, high + 1, step)
            goal[axis] = (value - zero) / unit
        self.set_goal(*goal)


DEVICE_FACTORIES = {
    "visca": lambda _: FakeViscaCamera(),
    "onvif generic": lambda _: FakeOnvifCamera("PositionGenericSpace", (180, 45), (1, 1)),
    "onvif degrees": lambda _: FakeOnvifCamera("SphericalPositionSpaceDegrees", (1, 1), (90, 20)),
    "v4l2": FakeUvcCamera,
}


@pytest.fixture(params=DEVICE_FACTORIES)
def device(request, monkeypatch):
    fake_device = DEVICE_FACTORIES[request.param](monkeypatch)
    yield fake_device
    fake_device.close()


def open_mount(device, **settings):
    return open_hardware(MountSettings(mount=device.address, **settings))


def test_open_does_not_move_and_positive_goal_is_left_down_and_zoomed(device):
    mount, before = open_mount(device, mount_zoom=MAX_ZOOM), device.capture_image()
    assert device.goal == [0, 0, 0]
    goal = Pose(math.radians(5), math.radians(3), 1)
    mount.move(goal, 0.5)
    shift, _ = cv2.phaseCorrelate(
        *(i.mean(2)[140:340, 170:470] for i in (before, device.capture_image()))
    )
    assert shift == pytest.approx((560 * goal.pan_rad, -560 * goal.tilt_rad), abs=3)
    mount.move(goal._replace(zoom=2), 0.5)
    device.capture_image()
    assert mount.pose() == pytest.approx(goal._replace(zoom=2), abs=0.002)
    assert device.camera.pose() == pytest.approx(mount.pose(), abs=0.002)
    mount.close()


def test_goals_and_speeds_stay_within_the_protocols_ranges(device):
    mount = open_mount(device, mount_zoom=MAX_ZOOM)
    mount.move(Pose(0.02, 0, 0.1), 1)
    mount.move(Pose(-50, 50, 99), 0)
    assert device.goal[0] >= 20 and device.goal[1] <= -10 and device.goal[2] == 1
    assert not device.speeds or device.speeds[0] < 0.1 < 1 == device.speeds[-1]
    mount.close()


def test_negative_pan_scale_reverses_pan_and_zoom_is_unchanged(device):
    device.set_goal(lens=0.5)
    mount = open_mount(device, pan_scale=-2)
    mount.move(Pose(math.radians(10)), 1)
    assert device.goal == pytest.approx([5, 0, 0.5])
    mount.close()


def test_disconnected_mount_gives_a_one_line_error_without_the_password(device, monkeypatch):
    mount = open_mount(device)
    monkeypatch.setattr(visca_link, "MAX_ATTEMPT_COUNT", 1)
    device.close()
    with pytest.raises(DeviceUnavailableError, match=r"^cannot [^\n]*$") as error:
        mount.pose()
    assert PASSWORD not in str(error.value)
    mount.close()


@pytest.mark.parametrize("device", ["onvif generic"], indirect=True)
def test_wrong_password_is_reported(device):
    with pytest.raises(InputError, match="not authorized"):
        open_hardware(MountSettings(mount=f"onvif://admin:wrong@{device.host}"))


@pytest.mark.parametrize("device", ["onvif generic"], indirect=True)
def test_onvif_falls_back_to_http_digest(device):
    device.http_digest = True
    open_mount(device).move(Pose(math.radians(9)), 1)
    assert device.goal == pytest.approx([-9, 0, 0])
    with pytest.raises(InputError, match="401"):
        open_hardware(MountSettings(mount=f"onvif://admin:wrong@{device.host}"))


@pytest.mark.parametrize("device", ["onvif degrees"], indirect=True)
def test_onvif_moves_respect_the_configured_limits(device):
    device.extra_configuration = f"""<t:PanTiltLimits><t:Range>
        <t:URI>{SPACES}/PanTiltSpaces/SphericalPositionSpaceDegrees</t:URI>
        <t:XRange><t:Min>-30</t:Min><t:Max>40</t:Max></t:XRange>
        <t:YRange><t:Min>-INF</t:Min><t:Max>INF</t:Max></t:YRange>
        </t:Range></t:PanTiltLimits><t:ZoomLimits><t:Range>
        <t:URI>{SPACES}/ZoomSpaces/PositionGenericSpace</t:URI>
        <t:XRange><t:Min>0</t:Min><t:Max>0.5</t:Max></t:XRange></t:Range></t:ZoomLimits>"""
    open_mount(device, mount_zoom=MAX_ZOOM).move(Pose(-3, 3, MAX_ZOOM), 1)
    assert device.goal == pytest.approx([40, -20, 0.5])


@pytest.mark.parametrize("device", ["onvif generic"], indirect=True)
def test_zoom_in_millimetres_disables_zoom_control(device, caplog):
    tag = "t:DefaultAbsoluteZoomPositionSpace"
    device.extra_configuration = f"<{tag}>{SPACES}/ZoomSpaces/PositionSpaceMillimeter</{tag}>"
    device.lens_units = (4.3, 129)
    mount = open_mount(device, mount_zoom=MAX_ZOOM)
    assert (mount.max_zoom, mount.pose().zoom) == (1, 1)
    assert "zoom control is disabled" in caplog.text


def test_two_visca_cameras_share_a_port_and_survive_a_reboot():
    first = FakeViscaCamera()
    second = FakeViscaCamera("127.0.0.3", first.port)
    second.set_goal(right=10)
    second.capture_image()
    mounts = open_mount(first), open_mount(second)
    first.is_sequence_reset = False
    assert [math.degrees(mount.pose().pan_rad) for mount in mounts] == pytest.approx([0, -10])
    for mount in mounts:
        mount.close()


@pytest.mark.parametrize(
    ("canned_reply", "cause"),
    [
        ("906141ff", "refuses: command not executable"),
        ("906000ff", "refuses: error 0x00"),
        (f"9050{'01' * 9}ff", "16 bits"),
    ],
)
def test_invalid_visca_reply_is_reported(canned_reply, cause):
    device = FakeViscaCamera()
    device.canned_reply = canned_reply
    with pytest.raises(InputError, match=cause):
        open_mount(device)


def test_missing_v4l2_zoom_control_is_reported(monkeypatch):
    device = FakeUvcCamera(monkeypatch)
    device.RANGES = FakeUvcCamera.RANGES[:2]
    with pytest.raises(InputError, match="has no control zoom_absolute"):
        open_mount(device, mount_zoom=MAX_ZOOM)


def test_address_without_a_host_is_rejected():
    with pytest.raises(InputError, match="host or the port") as error:
        open_hardware(MountSettings(mount="onvif://admin:secret@:80"))
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("device", ["onvif generic"], indirect=True)
def test_onvif_login_follows_the_cameras_clock(device):
    device.clock_offset = timedelta(days=-9000)
    mount = open_mount(device)
    device.clock_offset = timedelta(seconds=40)
    mount.move(Pose(math.radians(9)), 1)
    assert device.goal == pytest.approx([-9, 0, 0])


@pytest.mark.parametrize("device", ["visca"], indirect=True)
@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_positive_pan_is_left_and_positive_tilt_down_in_the_rotated_image(device, rotate):
    mount, before = open_mount(device, rotate=rotate), device.capture_image()
    goal = Pose(math.radians(4), math.radians(2))
    mount.move(goal, 0.5)
    images = (image.mean(2)[140:340, 220:420] for image in (before, device.capture_image()))
    shift, _ = cv2.phaseCorrelate(*(np.rot90(image, -rotate // 90).copy() for image in images))
    assert shift == pytest.approx((560 * goal.pan_rad, -560 * goal.tilt_rad), abs=3)
    assert mount.pose() == pytest.approx(goal, abs=0.002)
    mount.close()
