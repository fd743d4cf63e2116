"""The closed loop without ROS, on a simulated or virtual mount."""

from collections.abc import Iterator

from bio_vision.cameras.mount import SimulatedMount
from bio_vision.cameras.source import Frame
from bio_vision.core.records import Track
from bio_vision.gaze.controller import Gaze
from bio_vision.pipeline import Pipeline


def watch(
    camera: SimulatedMount, pipeline: Pipeline, gaze: Gaze
) -> Iterator[tuple[Frame, list[Track]]]:
    """Run the closed loop, and yield each frame with its tracks.

    The move for the next frame is already commanded when a frame is yielded. The iterator ends with
    the camera's frames.

    Args:
        camera: A simulator or a virtual mount.
        pipeline: Tracks the camera's frames.
        gaze: Steers `camera`. Its `max_zoom` is set to the camera's.
    """
    gaze.max_zoom = camera.max_zoom
    for frame in camera:
        gaze.pose_history.add_pose(camera.pose(), frame.stamp)
        tracks = pipeline.update(*frame)
        assert pipeline.track_table is not None
        if move := gaze.update(pipeline.track_table, frame.stamp, camera.focal_px):
            camera.execute(move)
        yield frame, tracks
