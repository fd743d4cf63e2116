"""The stages of VAP, which do not depend on ROS."""
