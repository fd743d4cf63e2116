"""What a detector's loader tells `Detector` about its network."""

from dataclasses import dataclass

from bio_vision.models.calibration import HeadFamily


@dataclass(frozen=True)
class DetectorMetadata:
    """Stored as JSON beside a converted model, so a change needs a new `CACHE_FORMAT`."""

    labels: tuple[str, ...]
    head_family: HeadFamily
    fixed_input_size: tuple[int, int] | None = None
    """Width and height; None if any multiples of `stride` are valid."""
    nominal_area: int | None = None
    """The input area that the model was made for; None leaves it to `detector_area`."""
    stride: int = 32
    min_input_side: int = 400
    """DETR was trained on 480 pixels or more. Its boxes degrade below that."""
    is_stretched: bool = False
    padding_bgr: tuple[int, int, int] | None = None
    """The color that fills the input around an image. None resizes the image to the whole input."""
    nms_iou: float = 0.7
    """Boxes of one class that overlap more are one object."""
    proposal_count: int = 1
    """The most regions that a second stage classifies."""
    requires_float32: bool = False
