"""Starts a headless Gazebo server in a child process, and steps it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import uuid
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.errors import InputError
from bio_vision.core.installed import find_shared_file

HOME_VARIABLE = "BIO_VISION_GAZEBO"
INHERITED_VARIABLES = ("HOME", "LANG", "TMPDIR", "LP_NUM_THREADS", "GZ_PARTITION")
"""Others are withheld, so that our Python and a sourced ROS cannot affect Gazebo's libraries."""


class GazeboFrame(NamedTuple):
    image: Image
    stamp: float
    joint_positions: dict[str, float]


class GazeboClient:
    """One server, on loopback and in its own partition. Only `capture_frame` advances time.

    A request raises InputError if the server has stopped.
    """

    def __init__(self) -> None:
        self._prefix = find_gazebo()
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="bio_vision_gazebo_")
        self._log_path = Path(self._temporary_directory.name, "log")
        self.asset_directory = Path(self._temporary_directory.name, "made")
        """For generated meshes and textures, which a world refers to as model://made/NAME."""
        self.asset_directory.mkdir()

    def start(self, world_path: Path) -> None:
        self._connection, server_connection = Pipe()
        resource_paths = [
            self._temporary_directory.name,
            str(find_shared_file("sim/models/head/model.sdf").parents[1]),
            os.environ.get("GZ_SIM_RESOURCE_PATH", ""),
        ]
        environment = {
            "PATH": f"{self._prefix}/bin:{os.defpath}",
            "GZ_IP": "127.0.0.1",
            "GZ_PARTITION": f"bio_vision_{uuid.uuid4().hex}",
            "GZ_SIM_RESOURCE_PATH": os.pathsep.join(filter(None, resource_paths)),
            "OGRE2_RESOURCE_PATH": f"{self._prefix}/lib/OGRE-Next",
        } | {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        script, descriptor = Path(__file__).with_name("server.py"), server_connection.fileno()
        with server_connection, self._log_path.open("w") as log:
            self._process = subprocess.Popen(
                [self._prefix / "bin/python", "-I", script, str(descriptor), world_path],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[descriptor],
                start_new_session=True,
            )

    def publish_value(self, topic: str, value: float) -> None:
        self._send_request("publish_value", topic, value)

    def call_service(self, service: str, type_name: str, **fields: Any) -> None:
        """Call `service` with a gz.msgs request, whose `type_name` is such as "pose.Pose"."""
        self._send_request("call_service", service, type_name, fields)

    def capture_frame(self, rate_hz: float, with_joints: bool = False) -> GazeboFrame:
        """Simulate up to the next frame of a camera whose update rate is `rate_hz`."""
        metadata, pixels = self._send_request("capture_frame", round(1e9 / rate_hz), with_joints)
        rgb = np.frombuffer(pixels, np.uint8).reshape(metadata["shape"])
        return GazeboFrame(rgb[..., ::-1].copy(), metadata["stamp"], metadata["joints"])

    def read_depth(self, stamp: float) -> Floats:
        """Return the depth image, in meters, of the frame that was just captured at `stamp`."""
        metadata, pixels = self._send_request("read_depth", round(stamp * 1e9))
        return np.frombuffer(pixels, np.float32).reshape(metadata["shape"])

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._temporary_directory.cleanup()

    def _send_request(self, method: str, *arguments: Any) -> tuple[dict[str, Any], bytes]:
        """Call a method of the server's `World`, and return its metadata and pixels."""
        try:
            self._connection.send_bytes(json.dumps([method, *arguments]).encode())
            return json.loads(self._connection.recv_bytes()), self._connection.recv_bytes()
        except (EOFError, OSError):
            raise InputError(f"Gazebo has stopped: {self._read_error_message()}") from None

    def _read_error_message(self) -> str:
        log = re.sub(r"\x1b\[[\d;]*m", "", self._log_path.read_text(errors="replace"))
        errors = re.findall(r"\[error\] (.*)", log) or log.strip().splitlines()[-1:]
        return errors[0] if errors else f"exit status {self._process.wait()}"


def find_gazebo() -> Path:
    """Return the prefix of the conda environment that contains Gazebo."""
    prefix = Path(os.environ.get(HOME_VARIABLE) or Path(sys.prefix, "gazebo")).absolute()
    if not any(prefix.glob("lib/python3*/site-packages/gz/sim.*")):
        raise InputError(
            f"Gazebo is not in {prefix}: run `make gazebo`, which installs it from conda-forge, "
            f"or set {HOME_VARIABLE} to a conda environment created from sim/environment.yml"
        )
    return prefix
