"""The front of the what pathway: frozen DINOv2 features and colors of a segmented object."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.segmentation import segment_object
from bio_vision.memory.examples import Example
from bio_vision.models.features import load_backbone
from bio_vision.models.network import ExportSpec
from bio_vision.models.runtime import load_network

NETWORK_NAME = "timm/vit_small_patch14_dinov2.lvd142m"
GRID_SIZE = 6
INPUT_SIZE_PX = 14 * GRID_SIZE
PATCH_BLOCK_INDEX = 5
"""Patches of a middle block keep the texture that tells apart two objects of one kind."""
MIN_PATCH_COVERAGE = 0.3
BACKGROUND_GRAY = 128
COLOR_BIN_COUNTS = (48, 48)
COLOR_BLUR_BINS = 0.7


@dataclass(frozen=True)
class Embedding:
    """One view of an object. Every vector has unit length."""

    class_token: Floats
    color_histogram: Floats
    patches: Floats
    """(patches, channels), for the patches on the object."""
    log_aspect: float


class PartEncoder:
    def __init__(self, device: str = "auto") -> None:
        build_spec = partial(_build_export_spec, NETWORK_NAME)
        self._network = load_network("part network", NETWORK_NAME, build_spec, device)

    def encode_example(self, example: Example) -> Embedding:
        """Encode a crop, without its background if that is plain."""
        crop, mask = example.crop, segment_object(example.crop)
        if mask is None or not mask.any():
            mask = np.ones(crop.shape[:2], bool)
        image = np.where(mask[..., None], crop, np.uint8(BACKGROUND_GRAY))
        image = cv2.resize(image, (INPUT_SIZE_PX, INPUT_SIZE_PX), interpolation=cv2.INTER_CUBIC)
        class_tokens, patches = self._network(image[None])
        coverage = cv2.resize(
            mask.astype(np.float32), (GRID_SIZE, GRID_SIZE), interpolation=cv2.INTER_AREA
        ).ravel()
        is_object = coverage > MIN_PATCH_COVERAGE * coverage.max()
        return Embedding(
            _normalize(class_tokens[0]),
            _normalize(_compute_color_histogram(crop, mask)),
            _normalize(patches[0, is_object]),
            float(np.log(example.aspect)),
        )


def _compute_color_histogram(crop: Image, mask: Array) -> Floats:
    """Return the square root of a chromaticity histogram, which ignores the exposure."""
    # The outline's pixels are mixed with the background.
    interior = cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8))
    interior = interior if interior.any() else mask.astype(np.uint8)
    chromaticity = (crop + np.float32(1)) / (crop.sum(-1, np.float32, keepdims=True) + 3)
    histogram = cv2.calcHist([chromaticity], [0, 2], interior, COLOR_BIN_COUNTS, [0, 1] * 2)
    return np.sqrt(cv2.GaussianBlur(histogram, (0, 0), COLOR_BLUR_BINS)).ravel()


def _normalize(vectors: Array) -> Floats:
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def _build_export_spec(name: str) -> ExportSpec:
    import torch

    class Tokens(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.normalize, self.backbone = load_backbone(name, img_size=INPUT_SIZE_PX)

        def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            tokens, (patches,) = self.backbone.forward_intermediates(
                self.normalize(images), [PATCH_BLOCK_INDEX], norm=True, output_fmt="NLC"
            )
            return tokens[:, 0], patches

    return ExportSpec(Tokens(), (1, INPUT_SIZE_PX, INPUT_SIZE_PX, 3), {}, ())
