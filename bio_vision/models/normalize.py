"""The first layer of every network: from the camera's pixels to what the network was trained on."""

from collections.abc import Sequence

import torch


class Normalize(torch.nn.Module):
    """N x H x W x BGR from 0 to 255, to standardized N x RGB x H x W."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(1, 3, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (images.permute(0, 3, 1, 2)[:, [2, 1, 0]] - self.mean) / self.std
