"""The cube_simulator node: shows test objects, with the topics of a camera and mount driver."""

import json
from collections import deque

import numpy as np
from sensor_msgs.msg import CameraInfo, JointState
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.nodes.asm3d.orbit_node import OrbitNode
from bio_vision.nodes.asm3d.scenes import CubeScene, RecordedScene
from bio_vision.nodes.asm3d.settings import SimulatorSettings
from bio_vision.nodes.conversions.camera_info import build_camera_info
from bio_vision.nodes.conversions.images import image_to_msg
from bio_vision.nodes.conversions.orbit import (
    build_camera_transform,
    build_path_marker,
)
from bio_vision.nodes.conversions.trajectories import msg_to_waypoints
from bio_vision.nodes.names import add_namespace_prefix
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.services import serve_trigger
from bio_vision.nodes.runtime.topics import LATCHED_QOS, has_subscribers
from bio_vision.sim.cube.orbit import clip_elevation

MAX_PATH_POINT_COUNT = 500


class CubeSimulatorNode(OrbitNode):
    _pose: Array
    _path: deque[Array]

    def __init__(self, options: NodeOptions) -> None:
        super().__init__("cube_simulator", options, SimulatorSettings)
        self._scene = (RecordedScene if self.settings.views else CubeScene)(self.settings)
        self._joint_names = self.settings.get_joint_names(self.get_namespace())
        self._base_frame = add_namespace_prefix(self.get_namespace(), "base")
        self._optical_frame = add_namespace_prefix(
            self.get_namespace(),
            self.get_camera_topic("camera_optical").strip("/").replace("/", "_"),
        )
        self._image_publisher = self.advertise(ImageMessage, self.get_camera_topic("image_raw"))
        self._info_publisher = self.advertise(CameraInfo, self.get_camera_topic("camera_info"))
        self._joint_state_publisher = self.advertise(
            JointState, self.get_camera_topic("joint_states")
        )
        self._tf_publisher = self.advertise(TFMessage, "/tf")
        self._cube_marker_publisher = self.advertise(
            MarkerArray, self.get_camera_topic("markers"), LATCHED_QOS
        )
        self._path_marker_publisher = self.advertise(MarkerArray, "camera_path", LATCHED_QOS)
        self._load_cube(self.settings.cube)
        self.subscribe(
            JointTrajectory, self.get_camera_topic("joint_trajectory"), self.on_trajectory
        )
        serve_trigger(self, "next_cube", lambda: self._load_cube(self._cube_index + 1))
        self.add_timer(1 / self.settings.rate_hz, self.on_tick)
        self.periodic_callbacks.append(self._publish_markers)

    def close(self) -> None:
        self._scene.close()

    def on_trajectory(self, message: JointTrajectory) -> None:
        """Replaces the current trajectory. An empty trajectory stops the camera."""
        try:
            times_s, positions = msg_to_waypoints(
                message, self._joint_names, self._pose.tolist(), self.get_time_s()
            )
        except InputError as error:
            self.warn(f"ignoring a trajectory: {error}")
            return
        waypoints = np.tile(self._pose, (1 + len(positions), 1))
        waypoints[1:, : len(self._joint_names)] = np.reshape(
            positions, (-1, len(self._joint_names))
        )
        self._elapsed_s = 0.0
        self._times_s = [0.0, *times_s]
        self._waypoints = self.settings.joint_limits.clip_pose(
            waypoints if self.settings.views else clip_elevation(waypoints)
        )

    def on_tick(self) -> None:
        self._elapsed_s += 1 / self.settings.rate_hz
        previous_pose = self._pose
        self._pose = np.array(
            [np.interp(self._elapsed_s, self._times_s, axis) for axis in self._waypoints.T]
        )
        is_moving = self._elapsed_s < self._times_s[-1]
        speed = (self._pose - previous_pose) * self.settings.rate_hz * is_moving
        if (self._pose != previous_pose).any():
            self._path.append(self._pose)
            self._is_path_dirty = True

        stamp = self.get_clock().now().to_msg()
        position, velocity = (
            part[: len(self._joint_names)].tolist() for part in (self._pose, speed)
        )
        state = JointState(name=self._joint_names, position=position, velocity=velocity)
        state.header.stamp = stamp
        self._joint_state_publisher.publish(state)
        if has_subscribers(self._tf_publisher):
            base_header = Header(stamp=stamp, frame_id=self._base_frame)
            self._tf_publisher.publish(
                build_camera_transform(self._pose, base_header, self._optical_frame)
            )
        image = self._scene.render_view(self._pose)
        header = Header(stamp=stamp, frame_id=self._optical_frame)
        if has_subscribers(self._info_publisher):
            self._info_publisher.publish(build_camera_info(image, self._scene.focal_px, header))
        self._image_publisher.publish(image_to_msg(image, header))

    def _load_cube(self, cube_index: int) -> str:
        """Loads a cube and resets the camera. Returns the ground truth as JSON."""
        self._cube_index = cube_index
        start_rad, ground_truth = self._scene.load_object(cube_index)
        self._pose = self.settings.joint_limits.project_pose(start_rad)
        self._elapsed_s, self._times_s, self._waypoints = 0.0, [0.0], self._pose[None]
        self._path = deque([self._pose], MAX_PATH_POINT_COUNT)
        self._is_cube_dirty = self._is_path_dirty = True
        ground_truth = {"cube": cube_index} | ground_truth
        self.get_logger().info(json.dumps(ground_truth))
        return json.dumps(ground_truth)

    def _publish_markers(self) -> None:
        header = Header(frame_id=self._base_frame)
        if self._is_cube_dirty and has_subscribers(self._cube_marker_publisher):
            markers = self._scene.build_markers(header)
            self._cube_marker_publisher.publish(MarkerArray(markers=markers))
            self._is_cube_dirty = False
        if self._is_path_dirty and has_subscribers(self._path_marker_publisher):
            self._path_marker_publisher.publish(
                MarkerArray(markers=[build_path_marker(self._path, header)])
            )
            self._is_path_dirty = False
