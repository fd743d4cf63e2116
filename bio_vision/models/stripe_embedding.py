"""The built-in appearance embedding: mid-level CNN features and colors, in horizontal stripes."""

import torch
from torch.nn.functional import normalize

from bio_vision.models.feature_map import YCRCB_FROM_BGR
from bio_vision.models.features import load_backbone

POOLED_STAGES = 2, 3
"""Later stages describe the class, and cost more without separating its instances better."""
FEATURE_STRIPE_COUNT, COLOR_STRIPE_COUNT = 4, 4
COLUMN_STD = 0.22
"""Columns have Gaussian weights, since the sides of a box hold most of its background."""
COLOR_WEIGHT = 1.2
LUMA_CENTERS, CHROMA_CENTERS = (15, 35, 60, 100, 155, 220), (-20, -8, 0, 8, 20)


class StripeEmbedding(torch.nn.Module):
    """Takes N x H x W x BGR from 0 to 255. H is a multiple of 64."""

    def __init__(self, name: str) -> None:
        super().__init__()
        normalization, backbone = load_backbone(name)
        self.stem = torch.nn.Sequential(
            normalization,
            *map(backbone.get_submodule, ("conv_stem", "bn1")),
        )
        self.stages = torch.nn.ModuleList(backbone.get_submodule("blocks").children())

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
        parts, features = [COLOR_WEIGHT * _compute_histograms(images)], self.stem(images)
        for index in range(max(POOLED_STAGES) + 1):
            features = self.stages[index](features)
            if index in POOLED_STAGES:
                rows = (features * _build_column_weights(features.shape[3])).sum(3)
                stripes = rows.unflatten(2, (FEATURE_STRIPE_COUNT, -1)).mean(3)
                parts.append(normalize(stripes.flatten(1)))
        return (torch.cat(parts, 1),)


def _compute_histograms(images: torch.Tensor) -> torch.Tensor:
    """The square root of a joint YCrCb histogram of each stripe, as unit rows."""
    pixels = torch.nn.functional.avg_pool2d(images.permute(0, 3, 1, 2), (2, 4)).permute(0, 2, 3, 1)
    luma, red, blue = (pixels @ torch.tensor(YCRCB_FROM_BGR).T).split(1, 3)
    luma = _assign_bins(luma, LUMA_CENTERS) * _build_column_weights(pixels.shape[2])[:, None]
    red, blue = _assign_bins(red, CHROMA_CENTERS), _assign_bins(blue, CHROMA_CENTERS)
    luma = luma.reshape(len(images), COLOR_STRIPE_COUNT, -1, len(LUMA_CENTERS))
    chroma = (red[..., None] * blue[..., None, :]).reshape(*luma.shape[:3], -1)
    return normalize((luma.transpose(2, 3) @ chroma).clamp(min=0).sqrt().flatten(1))


def _assign_bins(values: torch.Tensor, bin_centers: tuple[int, ...]) -> torch.Tensor:
    """Each value's linear weight in each bin, along the last axis."""
    centers = torch.tensor(bin_centers, dtype=torch.float32)
    steps = ((values - centers[:-1]) / (centers[1:] - centers[:-1])).clamp(0, 1)
    ones = torch.ones_like(values)
    return torch.cat([ones, steps], -1) - torch.cat([steps, 0 * ones], -1)


def _build_column_weights(width: int) -> torch.Tensor:
    return torch.exp(-((((torch.arange(width) + 0.5) / width - 0.5) / COLUMN_STD) ** 2) / 2)
