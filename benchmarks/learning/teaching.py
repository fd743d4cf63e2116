"""Teaches an object from five photos, and scores its tracks in the simulator on other views.

python -m benchmarks.learning.teaching [--props NAME ...] [--photos plain|cropped]
"""

import argparse
from collections.abc import Iterator
from itertools import islice

import numpy as np

from benchmarks.learning.props import HELD_OUT_PROPS, PROPS, Prop
from bio_vision import Pipeline
from bio_vision.cameras import Frame
from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import boxes_to_slices, compute_iou, pad_boxes
from bio_vision.core.threads import limit_library_threads
from bio_vision.learning.teaching_photos import make_photo_example
from bio_vision.settings import load_settings
from bio_vision.sim.cutouts import load_package_photo
from bio_vision.sim.pan_tilt import PanTiltCamera

FRAME_STRIDE = 3
MATCH_IOU = 0.5
# Seconds, then x, y, width and yaw in degrees. The photos are taken at multiples of 72 degrees.
TRAJECTORIES = (
    [(0, 110, 400, 80, 36), (3, 110, 400, 80, 36), (7, 330, 75, 60, 180), (9, 330, 75, 60, 180)],
    [(0, 560, 90, 50, 252), (2, 560, 90, 50, 252), (5, 80, 110, 100, 400), (6, 80, 110, 100, 400)],
)
ABSENT_S = 3
PHOTO_COLOR_GAIN = (1.0, 1.08, 1.15)
"""The photos are brighter and warmer than the simulator, as another camera's would be."""


def render_photos(prop: Prop, photo_style: str) -> list[Image]:
    """Render five sides: on a plain background, or on gravel and tightly cropped."""
    background = load_package_photo("skimage", "data/gravel.png")
    background = (
        background if photo_style == "cropped" else np.full_like(background, (225, 232, 236))
    )
    photos = []
    for yaw_rad in np.radians(np.arange(0, 360, 72)):
        image, box = prop.render(background, np.array([256, 256]), 220, yaw_rad, 0.4)
        image = (image * PHOTO_COLOR_GAIN).clip(0, 255).astype(np.uint8)
        tight_crop = boxes_to_slices(pad_boxes(box[None], 0.04), image.shape[1::-1])[0]
        photos.append(image[tight_crop] if photo_style == "cropped" else image)
    return photos


def render_sequence(prop: Prop) -> Iterator[tuple[Frame, Array]]:
    """Yield frames and the prop's box, if any: first absent, then along each trajectory.

    Each trajectory follows a gap in the stamps, so the prop first appears stationary.
    """
    camera = PanTiltCamera()
    frames = islice(camera, 0, None, FRAME_STRIDE)
    for frame in islice(frames, int(ABSENT_S * camera.rate_hz / FRAME_STRIDE)):
        yield frame, np.zeros((0, 4))
    for segment_number, keyframes in enumerate(TRAJECTORIES, 1):
        times, *columns = np.array(keyframes).T
        for time_s in np.arange(0, times[-1], FRAME_STRIDE / camera.rate_hz):
            x, y, width, yaw = (np.interp(time_s, times, column) for column in columns)
            scene = next(frames).image
            image, box = prop.render(
                scene, np.array([x, y]), width, np.radians(yaw), 0.1 + y / 1500
            )
            yield Frame(image, 100 * segment_number + time_s), box[None]


def measure_teaching(name: str, photo_style: str, frames: slice = np.s_[:]) -> tuple[float, float]:
    """Return the recall and the precision over frames."""
    hit_count = truth_count = track_count = 0
    with Pipeline(load_settings(scene_model="")) as pipeline:
        pipeline.learner.teach(
            [make_photo_example(image, name) for image in render_photos(PROPS[name], photo_style)]
        )
        for frame, truth in islice(render_sequence(PROPS[name]), frames.start, frames.stop):
            tracks = [track.box for track in pipeline.update(*frame) if track.label == name]
            boxes = np.array([(x, y, x + w, y + h) for x, y, w, h in tracks]).reshape(-1, 4)
            hit_count += int((compute_iou(truth, boxes) >= MATCH_IOU).any())
            truth_count, track_count = truth_count + len(truth), track_count + len(boxes)
    return hit_count / truth_count, hit_count / max(track_count, 1)


def main() -> None:
    limit_library_threads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--props", nargs="+", choices=PROPS, default=list(PROPS))
    parser.add_argument("--photos", choices=("plain", "cropped"), default="plain")
    arguments = parser.parse_args()
    print("| object | recall | precision |\n| --- | --- | --- |")
    for name in arguments.props:
        recall, precision = measure_teaching(name, arguments.photos)
        title = name + " (held out)" * (name in HELD_OUT_PROPS)
        print(f"| {title} | {recall:.1%} | {precision:.1%} |", flush=True)


if __name__ == "__main__":
    main()
