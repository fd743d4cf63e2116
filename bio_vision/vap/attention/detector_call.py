"""A record of one detector call, for diagnostics and drawings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.models.detector_profile import DetectorProfile
from bio_vision.vap.attention.detector_input import InputLayout


@dataclass(frozen=True)
class DetectorCall:
    regions: Array
    """(N, 4) xyxy pixels: the parts of the frame that the detector receives."""
    area_ratio: float
    """The input's area, relative to that of an ordinary call on the whole frame."""

    @classmethod
    def from_layout(
        cls,
        layout: InputLayout | None,
        profile: DetectorProfile | None,
        image_size: tuple[int, int],
    ) -> Self:
        if layout is None or profile is None:
            return cls(np.array([[0, 0, *image_size]]), 1.0)
        return cls(layout.regions, float(np.prod(layout.input_size)) / profile.nominal_area)
