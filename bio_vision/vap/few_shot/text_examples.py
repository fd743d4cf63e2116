"""A nearest-neighbor classifier over the crops that SigLIP has accepted or rejected."""

from collections import deque

import numpy as np

from bio_vision.core.arrays import Floats
from bio_vision.vap.few_shot.config import TextConfig
from bio_vision.vap.few_shot.model import FewShotModel


class TextExampleClassifier:
    """Holds the memory's examples of the text classes, and the stream's latest SigLIP results."""

    def __init__(self, model: FewShotModel, config: TextConfig) -> None:
        self._config = config
        self._stored: list[tuple[int | None, Floats]] = list(
            zip(model.text_example_columns.tolist(), model.text_example_features, strict=True)
        )
        self._recent: deque[tuple[int | None, Floats]] = deque(maxlen=config.max_recent_count)

    @property
    def has_positive_example(self) -> bool:
        return bool(self._stored) or any(column is not None for column, _ in self._recent)

    def add_example(self, column: int | None, features: Floats) -> None:
        """`column` is None for a crop that matches no text. `features` has unit length."""
        self._recent.append((column, features))

    def predict_column(self, features: Floats) -> int | None:
        """The nearest example's column, or None if its cosine is below `min_example_cosine`."""
        columns, rows = zip(*self._stored, *self._recent, strict=True)
        cosines = np.array(rows) @ features
        is_match = cosines.max() >= self._config.min_example_cosine
        return columns[cosines.argmax()] if is_match else None
