"""The detector's budget. It counts input area and never the clock, so that a run repeats."""

from bio_vision.models.detector_profile import DetectorProfile
from bio_vision.vap.attention.config import AttentionConfig

FAST_PATH_GFLOP = 0.58
"""The network size whose call takes as long as the rest of a frame's processing."""
REFERENCE_BUDGET, REFERENCE_GFLOP, BUDGET_EXPONENT = 0.29, 5.0, 0.26
"""The default `cpu_budget` at YOLO11n's size, and the power with which it falls for larger ones."""
EXTERNAL_DETECTOR_GFLOP = 10.0
CALL_OVERHEAD_COST = 0.03
"""The part of a nominal call's cost that does not depend on the input area."""
MAX_CALL_COST = 1.5
CAPACITY_FRAMES = 30
"""The bucket holds the budget of this many frames, and starts full."""


class TokenBucket:
    """One token pays for one call of the detector at its nominal input area."""

    def __init__(self, profile: DetectorProfile | None, config: AttentionConfig) -> None:
        self._config = config
        self._cost_gflop = profile.cost_gflop if profile else EXTERNAL_DETECTOR_GFLOP
        self._refill = self._capacity = 0.0
        self.tokens = float("inf")

    def add_tokens(self, cpu_budget: float | None) -> None:
        """Add one frame's budget. None selects the default for the detector."""
        default_budget = REFERENCE_BUDGET * (REFERENCE_GFLOP / self._cost_gflop) ** BUDGET_EXPONENT
        budget = cpu_budget or min(default_budget, 1)
        self._refill = max(budget - FAST_PATH_GFLOP / self._cost_gflop, budget / 4)
        self._capacity = max(self._refill * CAPACITY_FRAMES, 2 * MAX_CALL_COST)
        self.tokens = min(self.tokens + self._refill, self._capacity)

    @property
    def price(self) -> float:
        """The loss that a call must remove for each token. It rises as the bucket empties."""
        scarcity = self._capacity / max(self.tokens, 1e-6)
        return self._config.min_price / self._refill * scarcity**2
