"""A detector whose outputs are stored by their input, so that a repeated call costs nothing."""

import hashlib
import sqlite3
from pathlib import Path

import numpy as np
from skimage.data import astronaut

from bio_vision.core.arrays import Image
from bio_vision.models.detector import Detections, Detector


class CachedDetector:
    """Has the part of `Detector` that attention uses, and counts the input area of all calls."""

    def __init__(self, detector: Detector, cache_path: Path) -> None:
        self._detector = detector
        self.labels, self.profile = detector.labels, detector.profile
        self.call_count, self.total_area = 0, 0
        # The output for a fixed input identifies the weights, the decoding and the calibration.
        width, height = self.profile.fixed_input_size or (320, 320)
        probe = detector.detect(
            np.pad(astronaut(), ((0, height), (0, width), (0, 0)))[:height, :width]
        )
        self._identity = probe.scores.round(3).tobytes()
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(cache_path, 60, autocommit=True)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS outputs (digest BLOB PRIMARY KEY, rows BLOB);"
        )

    def detect(self, image: Image) -> Detections:
        self.call_count += 1
        self.total_area += image.shape[0] * image.shape[1]
        digest = hashlib.sha256(self._identity + repr(image.shape).encode())
        digest.update(image)
        key = digest.digest()
        stored = self._database.execute(
            "SELECT rows FROM outputs WHERE digest = ?", [key]
        ).fetchone()
        if stored is None:
            detections = self._detector.detect(image)
            stored = [np.hstack([detections.boxes, detections.scores], dtype=np.float32).tobytes()]
            self._database.execute("INSERT OR IGNORE INTO outputs VALUES (?, ?)", [key, *stored])
        rows = np.frombuffer(stored[0], np.float32).reshape(-1, 4 + len(self.labels))
        return Detections(rows[:, :4], rows[:, 4:])
