import pytest
from builtin_interfaces.msg import Time
from trajectory_msgs.msg import JointTrajectory

from bio_vision.core.errors import InputError
from bio_vision.nodes.conversions.trajectories import move_to_msg, msg_to_waypoints

JOINTS, START, NOW_S = ["pan", "tilt"], [0.5, 0.25], 100.0


def make_tilt_trajectory(stamp_s=0, times_s=(1, 3), name="tilt", angle=1.0):
    """Each point's position is `angle` multiplied by its time."""
    points = [move_to_msg([name], [angle * time_s], time_s).points[0] for time_s in times_s]
    message = JointTrajectory(joint_names=[name], points=points)
    message.header.stamp = Time(sec=stamp_s)
    return message


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (make_tilt_trajectory(), ([1, 3], [[0.5, 1], [0.5, 3]])),
        (make_tilt_trajectory(stamp_s=110), ([11, 13], [[0.5, 1], [0.5, 3]])),
        (make_tilt_trajectory(stamp_s=98), ([1], [[0.5, 3]])),
        (JointTrajectory(), ([], [])),
    ],
)
def test_times_are_relative_to_the_stamp_and_unnamed_joints_hold(message, expected):
    assert msg_to_waypoints(message, JOINTS, START, NOW_S) == expected


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (make_tilt_trajectory(stamp_s=90), "ended 7.0 s ago"),
        (make_tilt_trajectory(times_s=(3, 1)), "in order"),
        (make_tilt_trajectory(angle=float("nan")), "expected a finite value"),
        (make_tilt_trajectory(name="elbow"), "elbow"),
    ],
)
def test_stale_or_invalid_trajectory_is_rejected(message, cause):
    with pytest.raises(InputError, match=cause):
        msg_to_waypoints(message, JOINTS, START, NOW_S)
