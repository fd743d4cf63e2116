"""Simulated cameras rendered by Gazebo, which runs in a child process."""
