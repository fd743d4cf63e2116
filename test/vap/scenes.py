"""Synthetic scenes for attention and the tracker, with a fake detector that knows the truth."""

import cv2
import numpy as np
from skimage.data import astronaut, coffee, gravel

from bio_vision.core.boxes import compute_iou
from bio_vision.settings import load_settings
from bio_vision.vap.attention.detector import ExternalDetector
from bio_vision.vap.attention.stage import Attention
from bio_vision.vap.tracker.stage import ObjectFileTracker

LABELS = ("person", "car", "bird", "tie")
RATE_HZ = 15
FLOOR = cv2.cvtColor(cv2.resize(gravel() // 3 + 120, (1200, 240)), cv2.COLOR_GRAY2BGR)
ORANGE = cv2.resize(astronaut()[200:, 50:300, ::-1], (36, 90))
BLUE = cv2.resize(coffee()[:, 150:450], (36, 90))
CAR = cv2.resize(coffee()[..., ::-1], (70, 40))
PERSON_SCORES, CAR_SCORES, TIE_SCORES = (0.99,), (0, 0.99), (0, 0, 0, 0.99)


class Scene:
    """Renders objects, each (pixels, x, y, scores), and tracks them."""

    def __init__(
        self,
        latency_frames=1,
        background=FLOOR,
        width=320,
        rate_hz=RATE_HZ,
        lockstep=True,
        **settings,
    ):
        self._rate_hz = rate_hz
        self.detector = ExternalDetector(LABELS, self._request_detection)
        self.settings = load_settings(**settings)
        self.attention = Attention(self.settings, lockstep, self.detector)
        self.tracker = ObjectFileTracker(self.settings, self.attention.labels)
        self.table, self.frame_index, self.call_count = None, 0, 0
        self._latency_frames, self._background, self._width = latency_frames, background, width
        self._pending_results = {}
        self._truth = np.zeros((0, 4)), np.zeros((0, len(LABELS)))

    def _request_detection(self):
        self.call_count += 1
        result = self.frame_index / self._rate_hz, *self._truth
        if self._latency_frames:
            self._pending_results[self.frame_index + self._latency_frames] = result
        else:
            self.detector.add_detections(*result)

    def step(self, *objects, pan=0, pillar=None, gain=1.0):
        world, boxes, scores = self._background.copy(), [], []
        for pixels, x, y, score in objects:
            height, width = pixels.shape[:2]
            world[y : y + height, x : x + width] = pixels
            is_occluded = pillar and pillar[0] < x + width / 2 < pillar[1]
            if not is_occluded and pan < x + width / 2 < pan + self._width:
                boxes.append((x - pan, y, x - pan + width, y + height))
                scores.append(np.pad(score, (0, len(LABELS) - len(score))))
        if pillar:
            world[:, slice(*pillar)] = 40
        self._truth = np.float32(boxes).reshape(-1, 4), np.float32(scores).reshape(-1, len(LABELS))
        if self.frame_index in self._pending_results:
            self.detector.add_detections(*self._pending_results.pop(self.frame_index))
        image = cv2.convertScaleAbs(world[:, pan : pan + self._width], alpha=gain)
        stamp = self.frame_index / self._rate_hz
        self.proposals = self.attention.update(image, stamp, self.table).proposals
        self.table = self.tracker.update(self.proposals, stamp)
        self.attention.finish_frame()
        self.frame_index += 1
        return self.table.to_tracks(self.attention.labels)


def compute_track_iou(track, x, y, width=36, height=90):
    left, top, track_width, track_height = track.box
    box = np.array([[left, top, left + track_width, top + track_height]])
    return compute_iou(box, np.array([[x, y, x + width, y + height]]))[0, 0]


def collect_ids(frames):
    return {track.id for tracks in frames for track in tracks}
