"""Runs the Gazebo rover as a robot's driver, in lockstep with a graph that has no camera node.

python -m bio_vision.nodes.rover [--ros-args -r __ns:=/NAME]
"""

import sys
import time
from collections.abc import Callable
from contextlib import closing

import rclpy
from geometry_msgs.msg import Twist, Vector3
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray

from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.nodes.conversions.camera_info import build_camera_info
from bio_vision.nodes.conversions.images import image_to_msg, matrix_to_msg
from bio_vision.nodes.conversions.stamps import seconds_to_stamp
from bio_vision.nodes.conversions.transforms import build_optical_view_transforms, build_transform
from bio_vision.nodes.names import DEFAULT_NAMESPACE, add_namespace_prefix
from bio_vision.nodes.runtime.dds import init_ros
from bio_vision.nodes.runtime.topics import DEFAULT_QOS, LATCHED_QOS
from bio_vision.sim.gazebo.following import FollowingWorld
from bio_vision.sim.gazebo.rover import FOCAL_PX, RoverFrame

COMMAND_TIMEOUT_S = 2.0
"""Wall time to wait for each frame's `cmd_vel`, while it has a publisher. Then the rover stops."""
POLL_INTERVAL_S = 0.1
FIGURE_FRAMES = "leader", "crosser"
"""The figures' true positions on /tf."""


class RoverNode(Node):
    def __init__(self) -> None:
        super().__init__("rover", namespace=DEFAULT_NAMESPACE)
        self._frame_id = add_namespace_prefix(self.get_namespace(), "camera_optical")
        self._image_publisher = self.create_publisher(ImageMessage, "image_raw", LATCHED_QOS)
        self._depth_publisher = self.create_publisher(ImageMessage, "depth/image", DEFAULT_QOS)
        self._info_publisher = self.create_publisher(CameraInfo, "camera_info", DEFAULT_QOS)
        self._tf_publisher = self.create_publisher(TFMessage, "/tf", DEFAULT_QOS)
        self._clock_publisher = self.create_publisher(Clock, "/clock", DEFAULT_QOS)
        self.create_publisher(TFMessage, "/tf_static", LATCHED_QOS).publish(
            build_optical_view_transforms(self.get_namespace(), self._frame_id)
        )
        self._tracks_header = Header()
        self._command: Twist | None = None
        self.create_subscription(Detection2DArray, "tracks", self._on_tracks, LATCHED_QOS)
        self.create_subscription(Twist, "/cmd_vel", self._on_command, 1)

    def process_frame(self, frame: RoverFrame, figure_positions: Array) -> Twist:
        """Publishes `frame`, waits for its tracks, advances /clock and returns the command."""
        header = Header(stamp=seconds_to_stamp(frame.stamp), frame_id=self._frame_id)
        poses = {self._frame_id: (frame.position.tolist(), frame.rotation)}
        for name, position in zip(FIGURE_FRAMES, figure_positions.tolist(), strict=True):
            poses[name] = [*position, 0.0], Rotation.identity()
        transforms = []
        for name, ((x, y, z), rotation) in poses.items():
            transforms.append(build_transform("odom", name, rotation, header.stamp))
            transforms[-1].transform.translation = Vector3(x=x, y=y, z=z)
        self._tf_publisher.publish(TFMessage(transforms=transforms))
        self._info_publisher.publish(build_camera_info(frame.image, FOCAL_PX, header))
        self._depth_publisher.publish(matrix_to_msg(frame.depth_m, header))
        self._image_publisher.publish(image_to_msg(frame.image, header))
        self._spin_until(lambda: self._tracks_header.stamp == header.stamp)
        self._command = None
        self._clock_publisher.publish(Clock(clock=header.stamp))
        if self.count_publishers("/cmd_vel"):
            deadline_s = time.monotonic() + COMMAND_TIMEOUT_S
            self._spin_until(lambda: self._command is not None or time.monotonic() > deadline_s)
        return self._command or Twist()

    def _spin_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            rclpy.spin_once(self, timeout_sec=POLL_INTERVAL_S)

    def _on_tracks(self, message: Detection2DArray) -> None:
        self._tracks_header = message.header

    def _on_command(self, message: Twist) -> None:
        self._command = message


def main() -> int:
    try:
        with closing(FollowingWorld()) as world, init_ros(sys.argv):
            node, command = RoverNode(), Twist()
            while True:
                frame = world.step_frame(command.linear.x, command.angular.z)
                command = node.process_frame(frame, world.figure_positions)
    except InputError as error:
        print(f"bio-vision: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 0


if __name__ == "__main__":
    sys.exit(main())
