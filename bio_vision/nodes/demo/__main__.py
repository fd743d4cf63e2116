"""python -m bio_vision.nodes.demo VIDEO"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.nodes.demo.captions import build_caption
from bio_vision.nodes.demo.recorder import record_demo
from bio_vision.nodes.demo.renderer import DemoRenderer, format_saving
from bio_vision.nodes.runtime.dds import init_ros
from bio_vision.outputs.video import VideoOutput
from bio_vision.sim.cutouts import load_cutout
from bio_vision.sim.pan_tilt import PanTiltCamera
from bio_vision.sim.pan_tilt.demo_scene import DEMO_ACTORS

PHOTO_SIDE_PX, PHOTO_BACKGROUND_LEVEL = 320, 190
PHOTO_VARIANTS = ((0, 0.9, 1.0), (-8, 0.8, 0.85), (7, 0.7, 1.0), (-3, 0.6, 0.75), (4, 0.85, 0.92))
"""Each teaching photo's rotation in degrees, size relative to the photo, and brightness."""
TIMED_CALL_COUNT = 5


def render_teaching_photos() -> list[Image]:
    pixels = load_cutout("cone").pixels
    center, photos = np.array(pixels.shape[1::-1]) / 2, []
    for angle_deg, size_ratio, brightness in PHOTO_VARIANTS:
        scale = size_ratio * PHOTO_SIDE_PX / len(pixels)
        transform = cv2.getRotationMatrix2D(center.tolist(), angle_deg, scale)
        transform[:, 2] += PHOTO_SIDE_PX / 2 - center
        warped = cv2.warpAffine(pixels, transform, (PHOTO_SIDE_PX, PHOTO_SIDE_PX))
        photo = warped[..., :3] + PHOTO_BACKGROUND_LEVEL * (1 - warped[..., 3:] / 255)
        photos.append((brightness * photo).clip(0, 255).astype(np.uint8))
    return photos


def measure_call_cpu_s() -> float:
    """Returns the median CPU time of the default detector on one whole frame."""
    detector, (image, _) = Detector(DetectorSettings()), next(iter(PanTiltCamera(DEMO_ACTORS)))
    times_s = []
    for _ in range(TIMED_CALL_COUNT):
        start_s = time.process_time()
        detector(image)
        times_s.append(time.process_time() - start_s)
    return float(np.median(times_s))


def write_demo(path: Path) -> None:
    limit_library_threads()
    path.parent.mkdir(parents=True, exist_ok=True)
    with VideoOutput(path, PanTiltCamera.rate_hz, keep_partial=False) as video:
        photos = render_teaching_photos()
        with init_ros():
            recording = record_demo(photos)
        renderer = DemoRenderer(recording, photos, measure_call_cpu_s())
        stamps_s = sorted(recording.tracks.keys() & recording.jpegs.keys())
        for stamp_s in tqdm(stamps_s, "drawing", leave=False, disable=None):
            video.write(renderer.render_frame(stamp_s), stamp_s)
    captions = [build_caption(recording, stamp_s) for stamp_s in stamps_s]
    for title, result in {caption.title: caption.result for caption in captions}.items():
        print(f"{title:12}{result}")
    saving = format_saving(*renderer.compute_cpu_times_s(stamps_s[-1]))
    print(f"{saving} than the detector on every frame", f"wrote {path}", sep="\n")


if __name__ == "__main__":
    try:
        write_demo(Path(sys.argv[1]))
    except InputError as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
