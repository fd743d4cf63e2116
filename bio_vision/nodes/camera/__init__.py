"""The camera node, and mounts as ROS controllers and clients."""
