"""Factories of the simulated sources that `cameras.open_source` loads."""

from pathlib import Path

from bio_vision.cameras.source import Source


def open_pan_tilt_camera(photo_path: Path | None) -> Source:
    """Open `sim`, `sim:demo`, or `sim:PHOTO`, which adds the photo as a moving actor."""
    from bio_vision.sim.pan_tilt import DEFAULT_ACTORS, PHOTO_WAYPOINTS, Actor, PanTiltCamera
    from bio_vision.sim.pan_tilt.demo_scene import DEMO_ACTORS

    if photo_path == Path("demo"):
        return PanTiltCamera(DEMO_ACTORS)
    extra_actors = [Actor(photo_path, PHOTO_WAYPOINTS, repeats=True)] if photo_path else []
    return PanTiltCamera([*DEFAULT_ACTORS, *extra_actors])


def open_gazebo_camera(world_path: Path | None) -> Source:
    """Open `gazebo`, or `gazebo:WORLD` with an SDF file."""
    from bio_vision.sim.gazebo.camera import GazeboCamera

    return GazeboCamera(world_path)
