"""Textured cubes and cylinders, seen by a camera on an orbit."""
