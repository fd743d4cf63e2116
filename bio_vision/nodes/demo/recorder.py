"""Launches the graph on the demo's scene, gives it commands, and records its topics."""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.node import Node
from sensor_msgs.msg import Image as ImageMessage
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.records import Track
from bio_vision.learning.teaching_photos import encode_photo
from bio_vision.nodes.conversions.detections import msg_to_regions, msg_to_tracks
from bio_vision.nodes.conversions.images import image_to_jpeg_msg, msg_to_image
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.client import (
    TEACH_TIMEOUT_S,
    build_request,
    read_response,
    send_request,
)
from bio_vision.sim.pan_tilt.demo_scene import END_S, FOLLOWING_S, TEACHING_S

NAMESPACE = "bio_vision_demo"
TAUGHT_LABEL = "traffic cone"
TEACHING_DELAY_S = 2.5
"""How long the video shows the object before it is taught."""
QUEUE_SIZE = 200
JPEG_QUALITY = 95
LAUNCH_ARGUMENTS = (
    *(f"namespace:={NAMESPACE}", "source:=sim:demo", "memory:=none", "scene_model:="),
    # In lockstep the video does not depend on how fast this machine is.
    *("lockstep:=true", "wait_for_subscribers:=tracks,detector_calls"),
)


@dataclass
class Recording:
    """Each dictionary is keyed by a frame's stamp in seconds."""

    jpegs: dict[float, bytes] = field(default_factory=dict)
    tracks: dict[float, list[Track]] = field(default_factory=dict)
    detector_regions: dict[float, Floats] = field(default_factory=dict)
    cpu_times_s: dict[float, float] = field(default_factory=dict)
    """The CPU time of the graph's process, simulator included, when those tracks arrived."""
    pans_rad: dict[float, float] = field(default_factory=dict)
    taught_s: float = 0.0

    def get_tracks(self, stamp_s: float, label: str) -> list[Track]:
        """Returns the tracks of one class in the frame nearest to `stamp_s`, from left to right."""
        tracks = self.tracks[min(self.tracks, key=lambda each: abs(each - stamp_s))]
        return sorted((each for each in tracks if each.label == label), key=lambda each: each.box)


class DemoRecorder(Node):
    def __init__(self, graph: subprocess.Popen[bytes]) -> None:
        super().__init__("demo_recorder", namespace=NAMESPACE)
        self.recording, self._graph = Recording(), graph
        self._stamp_s = -1.0
        self.create_subscription(ImageMessage, "image_raw", self._on_image, QUEUE_SIZE)
        self.create_subscription(JointState, "joint_states", self._on_joints, QUEUE_SIZE)
        self.create_subscription(Detection2DArray, "detector_calls", self._on_call, QUEUE_SIZE)
        self.create_subscription(Detection2DArray, "tracks", self._on_tracks, QUEUE_SIZE)

    def run_script(self, photos: Sequence[Image]) -> None:
        self._record_until(TEACHING_S + TEACHING_DELAY_S)
        images = list(map(encode_photo, photos))
        self._run_command("learner/teach", {"name": TAUGHT_LABEL, "images": images})
        self.recording.taught_s = self._stamp_s
        self._record_until(FOLLOWING_S)
        if people := self.recording.get_tracks(self._stamp_s, "person"):
            self._run_command("gaze/follow", {"id": people[0].id})
        self._record_until(END_S)

    def _record_until(self, stamp_s: float) -> None:
        while self._stamp_s < stamp_s:
            if self._graph.poll() is not None:
                raise SystemExit(self._graph.returncode or 1)
            rclpy.spin_once(self, timeout_sec=0.2)

    def _run_command(self, service: str, arguments: dict[str, object]) -> None:
        """Pauses the camera meanwhile, or a slow command would miss its part of the scene."""
        self._change_camera_state("deactivate")
        future = send_request(self, service, *build_request(arguments), TEACH_TIMEOUT_S)
        print(f"{service}: {read_response(future, service, TEACH_TIMEOUT_S)}", file=sys.stderr)
        self._change_camera_state("activate")

    def _change_camera_state(self, transition: str) -> None:
        request = ChangeState.Request(transition=Transition(label=transition))
        send_request(self, "camera/change_state", ChangeState, request)

    def _on_image(self, message: ImageMessage) -> None:
        if (image := msg_to_image(message)) is not None:
            jpeg = image_to_jpeg_msg(image, JPEG_QUALITY, message.header).data.tobytes()
            self.recording.jpegs[_get_stamp_s(message.header)] = jpeg

    def _on_joints(self, message: JointState) -> None:
        self.recording.pans_rad[_get_stamp_s(message.header)] = message.position[0]

    def _on_call(self, message: Detection2DArray) -> None:
        self.recording.detector_regions[_get_stamp_s(message.header)] = msg_to_regions(message)

    def _on_tracks(self, message: Detection2DArray) -> None:
        self._stamp_s = _get_stamp_s(message.header)
        self.recording.tracks[self._stamp_s] = msg_to_tracks(message)
        cpu_clock_id = (~self._graph.pid << 3) | 2  # As clock_getcpuclockid, which Python lacks.
        self.recording.cpu_times_s[self._stamp_s] = time.clock_gettime(cpu_clock_id)


def record_demo(photos: Sequence[Image]) -> Recording:
    """`photos` show the object to teach. Needs `init_ros`."""
    arguments = ["launch", "vap", *LAUNCH_ARGUMENTS]
    print("bio-vision", *arguments, file=sys.stderr)
    print(f"recording {END_S:.0f} s of video, which takes a minute or two", file=sys.stderr)
    with subprocess.Popen([sys.executable, "-m", "bio_vision", *arguments]) as graph:
        try:
            recorder = DemoRecorder(graph)
            recorder.run_script(photos)
        finally:
            graph.terminate()
    return recorder.recording


def _get_stamp_s(header: Header) -> float:
    return stamp_to_seconds(header.stamp)
