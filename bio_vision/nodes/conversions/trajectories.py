"""Conversions between moves and JointTrajectory, by joint_trajectory_controller's rules."""

import math
from collections.abc import Sequence

from builtin_interfaces.msg import Duration
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from bio_vision.core.errors import InputError
from bio_vision.nodes.conversions.stamps import seconds_to_stamp, stamp_to_seconds


def move_to_msg(
    joints: list[str],
    goal: Sequence[float],
    duration_s: float,
    start: Sequence[float] | None = None,
) -> JointTrajectory:
    """Builds an unstamped trajectory. It starts on arrival, at `start` or at the measured state."""
    time = seconds_to_stamp(duration_s)
    duration = Duration(sec=time.sec, nanosec=time.nanosec)
    points = [JointTrajectoryPoint(positions=start[: len(joints)])] if start else []
    points.append(JointTrajectoryPoint(positions=goal[: len(joints)], time_from_start=duration))
    return JointTrajectory(joint_names=joints, points=points)


def check_trajectory_complete(message: JointTrajectory, joints: Sequence[str]) -> None:
    """Raises InputError for a partial or empty trajectory, which that controller rejects."""
    if sorted(message.joint_names) != sorted(joints):
        raise InputError(
            f"joint_names is {list(message.joint_names)}; expected all of {list(joints)}"
        )
    if not message.points:
        raise InputError("no points; expected at least one")


def get_point_times_s(message: JointTrajectory, now_s: float) -> list[float]:
    """Returns each point's time relative to `now_s`. A zero header stamp means `now_s`."""
    starts_in_s = (stamp_to_seconds(message.header.stamp) or now_s) - now_s
    return [starts_in_s + stamp_to_seconds(point.time_from_start) for point in message.points]


def msg_to_waypoints(
    message: JointTrajectory, joints: Sequence[str], start: Sequence[float], now_s: float
) -> tuple[list[float], list[list[float]]]:
    """Returns the times and positions of future points. Unnamed joints stay at `start`.

    Raises:
        InputError: The trajectory has unknown joints or invalid points, or has already ended.
    """
    names, times_s = list(message.joint_names), get_point_times_s(message, now_s)
    if not set(names) <= set(joints):
        raise InputError(f"joint_names is {names}; expected a subset of {list(joints)}")
    positions = [point.positions for point in message.points]
    for index, point_positions in enumerate(positions):
        if len(point_positions) != len(names) or not all(map(math.isfinite, point_positions)):
            raise InputError(
                f"point {index} has positions {list(point_positions)}; "
                f"expected a finite value for each of {names}"
            )
    if times_s != sorted(times_s):
        raise InputError("time_from_start decreases; expected the points in order")
    if times_s and times_s[-1] < 0:
        raise InputError(f"the trajectory ended {-times_s[-1]:.1f} s ago")
    elapsed_count = sum(time_s < 0 for time_s in times_s)
    positions_by_name = [
        dict(zip(names, point_positions, strict=True))
        for point_positions in positions[elapsed_count:]
    ]
    return times_s[elapsed_count:], [
        list(map(by_name.get, joints, start)) for by_name in positions_by_name
    ]
