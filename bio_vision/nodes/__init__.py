"""ROS 2 nodes. Each wraps one stage and only converts messages."""
