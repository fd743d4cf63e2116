"""CPU time per frame: a static scene, many objects, and a high resolution.

python -m benchmarks.performance.scaling --data DIR
"""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from skimage.data import astronaut, gravel

from benchmarks.clips import Clip, list_clip_directories
from bio_vision import Pipeline
from bio_vision.core.arrays import Image
from bio_vision.core.labels import get_coco_labels
from bio_vision.core.threads import limit_library_threads
from bio_vision.settings import load_settings
from bio_vision.vap.attention.detector import ExternalDetector

RATE_HZ = 30
WARM_UP_S, STATIC_DURATION_S = 10, 70
NOISE_STD = 2
CROWD_DURATION_S, DETECTION_RATE_HZ, PAN_PX = 30, 3.75, 60


def measure_cpu_ms(frames: Iterable[tuple[Image, float]], from_s: float) -> float:
    """The mean CPU time of `Pipeline.update`, slow networks included."""
    durations_s = []
    with Pipeline() as pipeline:
        for image, stamp in frames:
            start_s = time.process_time()
            pipeline.update(image, stamp)
            durations_s += [time.process_time() - start_s] * (stamp >= from_s)
    return 1000 * float(np.mean(durations_s))


def measure_static_scene_ms(image: Image) -> float:
    """One image, with new sensor noise in each frame."""
    noise = np.random.default_rng(0).normal(0, NOISE_STD, (31, *image.shape))
    noisy = (image + noise).clip(0, 255).astype(np.uint8)
    frames = ((noisy[i % len(noisy)], i / RATE_HZ) for i in range(STATIC_DURATION_S * RATE_HZ))
    return measure_cpu_ms(frames, WARM_UP_S)


def measure_crowd_ms(object_count: int, image_size: tuple[int, int], rate_hz: float) -> float:
    """`Pipeline.update` on moving objects and a panning camera, with detections from outside."""
    width, height = image_size
    background = cv2.resize(gravel(), (width + 2 * PAN_PX, height))
    background = cv2.cvtColor(background, cv2.COLOR_GRAY2BGR)
    sprite, indices = cv2.resize(astronaut(), (40, 50)), np.arange(object_count)
    column_count = int(np.ceil(np.sqrt(object_count)))
    cells = np.column_stack([indices % column_count, indices // column_count]) / column_count
    origins = cells * (width - 2 * PAN_PX, height) + (2 * PAN_PX, 10)
    detector, durations_s = ExternalDetector(get_coco_labels(), lambda: None), []
    scores = 0.99 * np.eye(len(detector.labels), dtype=np.float32)[[0] * object_count]
    with Pipeline(load_settings(scene_model=""), detector=detector) as pipeline:
        for frame_index in range(int(CROWD_DURATION_S * rate_hz)):
            world, stamp = background.copy(), frame_index / rate_hz
            shifts = 30 * np.sin(2 * stamp + indices)[:, None] * (1, 0)
            corners, pan_px = (origins + shifts).astype(int), int(PAN_PX * (1 + np.sin(stamp)))
            for x, y in corners:
                world[y : y + 50, x : x + 40] = sprite
            if frame_index % int(rate_hz / DETECTION_RATE_HZ) == 0:
                boxes = np.hstack([corners, corners + sprite.shape[1::-1]]) - (pan_px, 0) * 2
                detector.add_detections(stamp, boxes.astype(np.float32), scores)
            image, start_s = world[:, pan_px : pan_px + width].copy(), time.process_time()
            tracks = pipeline.update(image, stamp)
            durations_s += [time.process_time() - start_s] * (stamp >= WARM_UP_S)
    assert len(tracks) >= 0.9 * object_count, f"only {len(tracks)} objects were tracked"
    return 1000 * float(np.mean(durations_s))


def main() -> None:
    limit_library_threads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    clip = Clip.read(list_clip_directories(parser.parse_args().data)[-1])
    static_ms = measure_static_scene_ms(cv2.resize(clip.images[0], (640, 480)))
    print(f"still scene: {static_ms:.1f} ms, {static_ms * RATE_HZ / 10:.1f}% of a core")
    for count, size, rate_hz in (10, (640, 480), 30), (10, (640, 480), 15), (100, (1280, 720), 30):
        cpu_ms = measure_crowd_ms(count, size, rate_hz)
        print(f"{count} objects, {size}, {rate_hz} Hz: {cpu_ms:.1f} ms")
    for size in ((640, 480), (1920, 1080)):
        frames = ((cv2.resize(image, size), stamp) for image, stamp in clip)
        print(f"{clip.name} at {size}: {measure_cpu_ms(frames, 0.1):.1f} ms")


if __name__ == "__main__":
    main()
