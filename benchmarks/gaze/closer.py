"""Measures whether zooming in improves the classification of distant objects."""

from itertools import islice

import numpy as np

from bio_vision.cameras.mount import Pose
from bio_vision.core.boxes import compute_iou
from bio_vision.core.records import Track
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.loop import watch
from bio_vision.gaze.settings import GazeSettings
from bio_vision.pipeline import Pipeline
from bio_vision.sim.pan_tilt import Actor, PanTiltCamera

RATE_HZ = 15
INSPECTION_S, RETURN_S, EVALUATION_S = 24, 2, 6
SCALES = {"astronaut": 0.13, "admiral": 0.15, "cat": 0.22, "motorcycle": 0.09}
"""Each figure is then about 18 pixels across."""
BEARINGS_RAD = (-0.39, -0.13, 0.13, 0.39)
AMPLITUDE_RAD = 0.08
MATCH_IOU = 0.3


def make_distant_camera(layout: int) -> PanTiltCamera:
    """Four small actors move back and forth. `layout` seeds their bearings and speeds."""
    rng = np.random.default_rng(layout)
    actors = []
    for (figure, scale), bearing_rad in zip(
        SCALES.items(), rng.permutation(BEARINGS_RAD), strict=True
    ):
        leg_s, offset_rad = rng.uniform(3, 5), rng.choice([-AMPLITUDE_RAD, AMPLITUDE_RAD])
        path = [
            (0, bearing_rad - offset_rad),
            (leg_s, bearing_rad + offset_rad),
            (2 * leg_s, bearing_rad - offset_rad),
        ]
        actors.append(Actor(figure, path, repeats=True, scale=scale))
    camera = PanTiltCamera(actors)
    camera.rate_hz = RATE_HZ
    return camera


def measure_class_errors(
    camera: PanTiltCamera, pipeline: Pipeline, use_gaze: bool
) -> dict[str, float]:
    """Return the mean fraction of actors without a correctly labelled track.

    `while_looking` counts an actor that is out of view as an error. In `afterwards` the camera is
    at home, so only the state of the tracker and the learner differs between runs.
    """
    frames = iter(camera)
    fixed_tracks = (pipeline.update(*frame) for frame in frames)
    gaze_loop = watch(camera, pipeline, Gaze(GazeSettings(), pipeline.labels))
    first_phase_tracks = (tracks for _, tracks in gaze_loop) if use_gaze else fixed_tracks
    first_phase_errors = [
        _compute_miss_rate(tracks, camera.truth())
        for tracks in islice(first_phase_tracks, INSPECTION_S * RATE_HZ)
    ]
    camera.move(Pose(), RETURN_S)
    errors = [
        _compute_miss_rate(tracks, camera.truth())
        for tracks in islice(fixed_tracks, (RETURN_S + EVALUATION_S) * RATE_HZ)
    ]
    return {
        "while_looking": float(np.mean(first_phase_errors)),
        "afterwards": float(np.mean(errors[RETURN_S * RATE_HZ :])),
    }


def _compute_miss_rate(tracks: list[Track], truth: list[Track]) -> float:
    def get_box_xyxy(track: Track) -> np.ndarray:
        left, top, width, height = track.box
        return np.array([[left, top, left + width, top + height]])

    match_count = sum(
        any(
            track.label == true_track.label
            and compute_iou(get_box_xyxy(track), get_box_xyxy(true_track)) >= MATCH_IOU
            for track in tracks
        )
        for true_track in truth
    )
    return 1 - match_count / len(SCALES)
