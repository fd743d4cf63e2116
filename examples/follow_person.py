"""Drives a differential base after the target of `bio-vision follow`. It avoids no obstacles."""

import math
from contextlib import suppress

import rclpy
from geometry_msgs.msg import PointStamped, Twist
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

DISTANCE_M = 1.5
MAX_SPEED_M_S = 1.0
SPEED_GAIN, TURN_GAIN = 1.5, 2.0  # Per second.
TIMEOUT_S = 0.5  # No position is published while the target is lost.


class Follower(Node):
    def __init__(self) -> None:
        super().__init__("follower")
        self.target: PointStamped | None = None
        self.received_at = self.get_clock().now()
        self.publisher = self.create_publisher(Twist, "cmd_vel", 1)
        self.create_subscription(PointStamped, "bio_vision/target/position", self.on_position, 1)
        self.create_timer(0.05, self.publish_command)

    def on_position(self, message: PointStamped) -> None:
        self.target, self.received_at = message, self.get_clock().now()

    def publish_command(self) -> None:
        command = Twist()
        age_s = (self.get_clock().now() - self.received_at).nanoseconds / 1e9
        if self.target is not None and age_s < TIMEOUT_S:
            x, y = self.target.point.x, self.target.point.y  # Forward and left, in meters.
            command.linear.x = min(max(SPEED_GAIN * (x - DISTANCE_M), 0.0), MAX_SPEED_M_S)
            command.angular.z = TURN_GAIN * math.atan2(y, x)
        self.publisher.publish(command)


rclpy.init()
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(Follower())
