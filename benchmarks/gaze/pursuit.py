"""Measures pursuit of a crossing target and the step response, under several delays."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from bio_vision.cameras.mount import SimulatedMount
from bio_vision.cameras.source import Frame
from bio_vision.core.records import Track
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.settings import GazeSettings
from bio_vision.pipeline import Pipeline
from bio_vision.sim.pan_tilt import Actor, PanTiltCamera

CROSSING_RAD_S = math.radians(20)
CROSSING_S = 4.0
STEP_RAD = math.radians(20)
STEP_S = 4.0
REVERSAL_RATIO = 0.02


@dataclass(frozen=True)
class Delay:
    transport_s: float = 0.0
    """Frames arrive this late, with true stamps."""
    unstamped_s: float = 0.0
    """Frames arrive this late, stamped as if they were new."""
    command_s: float = 0.0
    is_calibrated: bool = True


DELAYS = {
    "none": Delay(),
    "late": Delay(transport_s=0.3),
    "hidden": Delay(unstamped_s=0.3),
    "uncalibrated": Delay(unstamped_s=0.3, is_calibrated=False),
    "command": Delay(command_s=0.3),
}


def make_crossing_camera() -> PanTiltCamera:
    """A person starts in the middle of the view at full speed, and keeps it."""
    times_s = np.arange(0, CROSSING_S + 1, 1 / PanTiltCamera.rate_hz)
    return PanTiltCamera([Actor("astronaut", [(t, t * CROSSING_RAD_S) for t in times_s])])


def make_step_camera() -> PanTiltCamera:
    return PanTiltCamera([Actor("astronaut", [(0, STEP_RAD)])])


def run_delayed_loop(
    camera: SimulatedMount, pipeline: Pipeline, delay: Delay, duration_s: float
) -> Iterator[tuple[Frame, list[Track]]]:
    """Run the closed loop. Yield each frame at its capture time, with the latest tracks."""
    delay_settings = {"camera_delay_s": delay.unstamped_s, "mount_delay_s": delay.command_s}
    gaze = Gaze(
        GazeSettings(**delay_settings if delay.is_calibrated else {}), pipeline.labels, "person"
    )
    gaze.max_zoom = camera.max_zoom
    frames, moves, tracks = deque(), deque(), []
    for image, now_s in takewhile(lambda frame: frame.stamp <= duration_s, camera):
        gaze.pose_history.add_pose(camera.pose(), now_s)
        frames.append((image, now_s + delay.unstamped_s))
        if frames[0][1] + delay.transport_s <= now_s + 1e-6:
            delayed_image, stamp = frames.popleft()
            tracks = pipeline.update(delayed_image, stamp)
            moves.append((now_s, gaze.update(pipeline.track_table, stamp, camera.focal_px)))
        while moves and moves[0][0] + delay.command_s <= now_s + 1e-6:
            if move := moves.popleft()[1]:
                camera.execute(move)
        yield Frame(image, now_s), tracks


def measure_crossing(camera: SimulatedMount, pipeline: Pipeline, delay: Delay) -> dict[str, float]:
    """`central` is the fraction of all frames with the target in the central third."""
    offsets, ids = [], set()
    for (image, stamp), tracks in run_delayed_loop(camera, pipeline, delay, CROSSING_S):
        error_rad = min(abs(stamp * CROSSING_RAD_S - camera.pose().pan_rad), 1.5)
        offsets.append(camera.focal_px * math.tan(error_rad) / image.shape[1])
        ids |= {track.id for track in tracks if track.label == "person"}
    return {"central": float(np.mean(np.array(offsets) <= 1 / 6)), "ids": len(ids)}


def measure_step(camera: SimulatedMount, pipeline: Pipeline, delay: Delay) -> dict[str, float]:
    """`swings` counts how often the camera turns back by more than 2% of the step."""
    pans = np.array(
        [camera.pose().pan_rad for _ in run_delayed_loop(camera, pipeline, delay, STEP_S)]
    )
    responses = pans / STEP_RAD
    reversal_count, direction, extremum = 0, 1, 0.0
    for response in responses:
        if direction * (response - extremum) > 0:
            extremum = response
        elif abs(response - extremum) > REVERSAL_RATIO:
            reversal_count, direction, extremum = reversal_count + 1, -direction, response
    unsettled_indices = np.flatnonzero(np.abs(responses - 1) > 0.1)
    return {
        "overshoot": max(0.0, float(responses.max() - 1)),
        "swings": reversal_count,
        "missed_by_deg": math.degrees(abs(pans[-1] - STEP_RAD)),
        "settled_s": float(unsettled_indices[-1] + 1) / camera.rate_hz,
    }
