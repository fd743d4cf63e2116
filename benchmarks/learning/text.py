"""Teaches classes by text alone, and names ETH-80's fruit in photos and pineapples in a video.

python -m benchmarks.learning.text --data DIR [--detector NAME] [--views N] [--parts photos video]
"""

import argparse
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np

from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.cameras.photos import read_photo
from bio_vision.core.labels import add_article
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.detector import DEFAULT_DETECTOR
from bio_vision.settings import Settings, load_settings

FRUITS = ("apple", "pear", "tomato")
PHOTO_INTERVAL_S = 100.0
"""A gap in the stamps, after which each photo is the first frame of a new stream."""


def measure_photos(data: Path, settings: Settings, view_count: int) -> None:
    """A photo is right if its one fruit label is the true one, on a single track."""
    rng, stamps = np.random.default_rng(0), count(0, PHOTO_INTERVAL_S)
    with Pipeline(settings) as pipeline:
        for name in FRUITS:
            pipeline.learner.teach_text(name, add_article(name))
        for name in FRUITS:
            results = []
            for directory in sorted((data / "eth80" / "views").glob(f"{name}*")):
                paths = sorted(directory.iterdir())
                for index in rng.choice(len(paths), view_count, replace=False):
                    tracks = pipeline.update(read_photo(paths[index]), next(stamps))
                    labels = [each.label for each in tracks if each.label in (*FRUITS, "orange")]
                    results.append(labels == [name])
                    if not results[-1]:
                        print(f"{directory.name}/{paths[index].name}: {labels}")
            print(f"{name}: {sum(results)} of {len(results)} photos", flush=True)


def measure_video(data: Path, settings: Settings) -> None:
    """The video has no labels, so the tracks are listed for inspection."""
    first_frames: dict[int, int] = {}
    frame_counts: Counter[int] = Counter()
    path = data / "unlabelled" / "conveyor-fruit.mp4"
    with Pipeline(settings) as pipeline, open_source(str(path)) as source:
        pipeline.learner.teach_text("pineapple", "a pineapple")
        for index, frame in enumerate(source):
            for track in pipeline.update(*frame):
                if track.label == "pineapple":
                    first_frames.setdefault(track.id, index)
                    frame_counts[track.id] += 1
    for track_id, index in first_frames.items():
        print(f"pineapple {track_id}: {frame_counts[track_id]} frames from frame {index}")


def main() -> None:
    limit_library_threads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--detector", default=DEFAULT_DETECTOR)
    parser.add_argument("--views", type=int, default=3, help="random views of each object")
    parts = ("photos", "video")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    settings = load_settings(detector=arguments.detector, scene_model="")
    if "photos" in arguments.parts:
        measure_photos(arguments.data, settings, arguments.views)
    if "video" in arguments.parts:
        measure_video(arguments.data, settings)


if __name__ == "__main__":
    main()
