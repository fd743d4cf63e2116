"""What a scheduler needs to know about a detector, without importing one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DetectorProfile:
    """The input sizes that a detector accepts, and the cost of a call."""

    fixed_input_size: tuple[int, int] | None
    """The only valid (width, height), or None if any multiples of `stride` are valid."""
    stride: int
    nominal_area: int
    """Input pixels of one ordinary call."""
    min_input_side: int
    """The smallest width or height at which accuracy holds, in pixels."""
    is_stretched: bool
    """Whether it was trained on images resized without keeping their aspect ratio."""
    cost_gflop: float
    """Operations of a call at `nominal_area`, counted from the graph; int8 ones are discounted."""
