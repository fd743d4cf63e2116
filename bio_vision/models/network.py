"""The interface of a loaded network, and the description of one that is yet to be converted."""

from dataclasses import dataclass
from typing import Any, Protocol

from bio_vision.core.arrays import Array, Image

BATCH_AXES, SIZE_AXES = (0,), (1, 2)


class Network(Protocol):
    metadata: dict[str, Any]

    def __call__(self, images: Image) -> list[Array]:
        """The outputs for a uint8 batch of BGR images, N x H x W x 3."""

    def count_gflop(self, input_shape: tuple[int, ...]) -> float:
        """Billions of operations in one call."""


@dataclass(frozen=True)
class ExportSpec:
    """A torch module that takes a float batch of BGR images, N x H x W x 3, from 0 to 255."""

    module: Any
    example_shape: tuple[int, int, int, int]
    metadata: dict[str, Any]
    """JSON values that callers need beside the weights, such as class names."""
    dynamic_axes: tuple[int, ...]
    """The axes in which a batch may differ from `example_shape`."""
    is_backbone_quantized: bool = False
    """Whether the conversion quantizes the convolutions to int8."""
