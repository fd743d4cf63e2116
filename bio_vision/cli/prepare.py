"""bio-vision prepare: fetches and converts the models, for a robot that will have no network."""

import argparse
from typing import Any

from bio_vision.cli.arguments import path_argument


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "prepare",
        help="fetch and convert the models ahead of time",
        description="Fetch and convert the models that these settings name, so that later runs "
        "need no network. It prints the directory that holds them.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("--config", type=path_argument, metavar="YAML", help="as for a launch")
    parser.add_argument(
        "--text", action="store_true", help="also the model for classes that are taught by text"
    )
    parser.add_argument("--parts", action="store_true", help="also the model of the part search")


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from bio_vision.asm3d.parts.encoder import PartEncoder
    from bio_vision.core.records import GLANCE_SIZE
    from bio_vision.learning.text_fit import prepare_text_model
    from bio_vision.models.detector import Detector
    from bio_vision.models.feature_map import FeatureMapNetwork
    from bio_vision.models.features import FeatureNetwork
    from bio_vision.models.model_cache import get_cache_directory
    from bio_vision.models.reid import ReidNetwork
    from bio_vision.models.scene import classify_scene
    from bio_vision.nodes.settings import VapSettings, load_setting_group

    settings = load_setting_group(VapSettings, arguments.config, {})
    if not settings.detector.startswith("topic:"):
        Detector(settings)
    FeatureNetwork(settings.feature_network, settings.device)
    FeatureMapNetwork(settings.feature_network, settings.device)
    ReidNetwork(settings)
    if settings.scene_model:
        glance = np.zeros((GLANCE_SIZE, GLANCE_SIZE, 3), np.uint8)
        classify_scene(settings.scene_model, glance)
    if arguments.text:
        prepare_text_model({}, settings)
    if arguments.parts:
        PartEncoder(settings.device)
    print(get_cache_directory())
