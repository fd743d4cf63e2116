"""Wall and CPU time of one call of each network, on the device that the settings choose."""

import argparse
import time
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from skimage.data import astronaut

from bio_vision.core.records import CROP_SIZE, GLANCE_SIZE
from bio_vision.models.detector import Detector
from bio_vision.models.devices import should_use_cuda
from bio_vision.models.features import FeatureNetwork
from bio_vision.models.scene import classify_scene
from bio_vision.settings import load_settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path)
    settings = load_settings(parser.parse_args().config)
    photo = astronaut()[..., ::-1]
    networks = {
        "detector": (Detector(settings), cv2.resize(photo, (640, 480))),
        "features, 8 crops": (
            FeatureNetwork(settings.feature_network, settings.device),
            np.array([cv2.resize(photo, (CROP_SIZE, CROP_SIZE))] * 8),
        ),
        "scene": (
            partial(classify_scene, settings.scene_model),
            cv2.resize(photo, (GLANCE_SIZE, GLANCE_SIZE)),
        ),
    }
    print("CUDA" if should_use_cuda(settings.device) else "OpenVINO")
    for name, (network, pixels) in networks.items():
        wall_ms, cpu_ms = (
            1000 * median(timeit.repeat(partial(network, pixels), timer=timer, number=1, repeat=15))
            for timer in (time.perf_counter, time.process_time)
        )
        print(f"{name}: {wall_ms:.1f} ms wall, {cpu_ms:.1f} ms CPU")


if __name__ == "__main__":
    main()
