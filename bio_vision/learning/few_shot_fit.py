"""Builds the dense detector's templates from a user's examples."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.records import Labels
from bio_vision.learning.augmentation import Variation, extract_object, render_object
from bio_vision.memory.examples import Example
from bio_vision.models.feature_map import FeatureMapNetwork
from bio_vision.models.quantization import load_calibration_images
from bio_vision.vap.classifier.features import FeatureSettings
from bio_vision.vap.few_shot.config import MatchingConfig
from bio_vision.vap.few_shot.model import FewShotModel, find_column
from bio_vision.vap.few_shot.pooling import GRID_SIZE, RegionMap, pool_boxes
from bio_vision.vap.few_shot.whitening import compute_moments

VARIATIONS = (
    Variation(64),
    Variation(52, 7, (0.8, 0.85, 0.9), 60),
    Variation(76, -7, (1.15, 1.1, 1.05), 200),
)
MARGIN_PX = 28
MIN_BIN_WEIGHT = 0.3
"""The weight of a bin that holds only a photo's plain background."""
GENERIC_IMAGE_COUNT = 6


@dataclass(frozen=True)
class _Template:
    bins: Floats
    bin_weights: Floats
    log_aspect: float
    gain: float


class FewShotFitter:
    """Retains the templates of the last fit, so that a further example costs only its own."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._settings = settings
        self._templates_by_key: dict[tuple[bytes, float], list[_Template]] = {}

    def fit(self, examples: Sequence[Example], labels: Labels) -> FewShotModel:
        """`examples` are user-labeled. Those whose class has no column in `labels` are ignored."""
        previous, self._templates_by_key = self._templates_by_key, {}
        rows: list[tuple[int, _Template]] = []
        groups: dict[tuple[int, int, int], list[_Template]] = {}
        for example in examples:
            if (column := find_column(example.label, labels)) is None:
                continue
            key = example.crop.tobytes(), example.aspect
            templates = previous.get(key) or self._build_templates(example)
            self._templates_by_key[key] = templates
            for orientation, template in enumerate(templates):
                rows.append((column, template))
                aspect_group = round(template.log_aspect / (2 * MatchingConfig.log_aspect_step))
                groups.setdefault((column, orientation, aspect_group), []).append(template)
        if not rows:
            return FewShotModel.empty(labels)
        # The mean of several views matches a new view better than any one of them.
        rows += [(key[0], _average(group)) for key, group in groups.items() if len(group) > 1]
        return replace(
            FewShotModel.empty(labels),
            columns=np.array([column for column, _ in rows], np.int64),
            templates=np.array([each.bins for _, each in rows], np.float16),
            bin_weights=np.array([each.bin_weights for _, each in rows], np.float32),
            log_aspects=np.array([each.log_aspect for _, each in rows], np.float32),
            template_gains=np.array([each.gain for _, each in rows], np.float32),
            generic_moments=self._generic_moments,
        )

    def extract_map(self, image: Image) -> RegionMap:
        return RegionMap.extract(self._network, image, np.array([0, 0, *image.shape[1::-1]]), 1)

    @cached_property
    def _network(self) -> FeatureMapNetwork:
        return FeatureMapNetwork(self._settings.feature_network, self._settings.device)

    @cached_property
    def _generic_moments(self) -> Floats:
        images = load_generic_images()
        return np.sum([compute_moments(self.extract_map(each).features) for each in images], 0)

    def _build_templates(self, example: Example) -> list[_Template]:
        """Upright, mirrored, and turned by a quarter to each side."""
        pixels, gain = extract_object(example), MatchingConfig.rotation_gain
        return [
            self._build_template(pixels, VARIATIONS, 1),
            self._build_template(pixels[:, ::-1], VARIATIONS, 1),
            self._build_template(np.rot90(pixels, 1), VARIATIONS[:1], gain),
            self._build_template(np.rot90(pixels, -1), VARIATIONS[:1], gain),
        ]

    def _build_template(
        self, pixels: Array, variations: Sequence[Variation], gain: float
    ) -> _Template:
        pixels, bins = np.ascontiguousarray(pixels), []
        for variation in variations:
            image, box = render_object(pixels, variation, MARGIN_PX)
            bins.append(pool_boxes(self.extract_map(image).features, box[None])[0])
        coverage = cv2.resize(pixels[..., 3], (GRID_SIZE, GRID_SIZE), interpolation=cv2.INTER_AREA)
        weights = MIN_BIN_WEIGHT + (1 - MIN_BIN_WEIGHT) * coverage.ravel()
        return _Template(np.mean(bins, 0), weights, np.log(pixels.shape[1] / pixels.shape[0]), gain)


def load_generic_images() -> list[Image]:
    """Ordinary photos of people, animals and things."""
    return load_calibration_images()[:GENERIC_IMAGE_COUNT]


def _average(templates: list[_Template]) -> _Template:
    means: list[Any] = [np.mean(each, 0) for each in zip(*map(astuple, templates), strict=True)]
    return _Template(*means)
