"""The simulated camera follows a taught object, and prints its pan and state once a second."""

import argparse
import math
from itertools import islice

from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.drawing import annotate
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.loop import watch
from bio_vision.gaze.settings import GazeSettings
from bio_vision.outputs.video import VideoOutput
from bio_vision.settings import load_settings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", help="the object's class name in `bio-vision teach`")
parser.add_argument("photo", help="another photo of it, which moves through the scene")
parser.add_argument("--memory", required=True, help="the memory directory of `bio-vision teach`")
parser.add_argument("--config", help="settings, as for `bio-vision track`")
parser.add_argument("--seconds", type=float, default=12)
parser.add_argument("--output", default="followed.mp4")
arguments = parser.parse_args()

with (
    open_source(f"sim:{arguments.photo}") as camera,
    Pipeline(
        load_settings(arguments.config, memory=arguments.memory, task=arguments.name)
    ) as pipeline,
    VideoOutput(arguments.output, camera.rate_hz) as video,
):
    gaze = Gaze(GazeSettings(), pipeline.labels, task=arguments.name)
    frame_count = round(arguments.seconds * camera.rate_hz)
    for (image, stamp), tracks in islice(watch(camera, pipeline, gaze), frame_count):
        video.write(annotate(image, tracks, pipeline.scene), stamp)
        if stamp.is_integer():
            print(f"{stamp:.0f} s: pan {math.degrees(camera.pose().pan_rad):.0f}, {gaze.doing}")
